//! Writes Delta tables as the protocol describes them, without the library that reads them.

use std::path::PathBuf;

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::file::metadata::KeyValue;
use serde_json::{Value, json};
use tempfile::TempDir;

/// The folder `t` in a folder of its own.
pub struct Table {
    pub lake: TempDir,
    pub path: PathBuf,
    versions: usize,
}

impl Table {
    pub fn new() -> Self {
        let lake = TempDir::new().unwrap();
        let path = lake.path().join("t");
        std::fs::create_dir_all(path.join("_delta_log")).unwrap();
        Self { lake, path, versions: 0 }
    }

    pub fn commit(&mut self, actions: &[Value]) {
        let lines: Vec<_> = actions.iter().map(Value::to_string).collect();
        std::fs::write(self.log(self.versions), lines.join("\n") + "\n").unwrap();
        self.versions += 1;
    }

    pub fn log(&self, version: usize) -> PathBuf {
        self.path.join(format!("_delta_log/{version:020}.json"))
    }

    /// Writes a data file, and gives the action that adds it.
    pub fn file(&self, name: &str, partition: Value, columns: Vec<(&str, ArrayRef)>) -> Value {
        self.file_with_keys(name, partition, columns, &[])
    }

    /// The same, with these keys in the file's footer.
    pub fn file_with_keys(
        &self,
        name: &str,
        partition: Value,
        columns: Vec<(&str, ArrayRef)>,
        keys: &[&str],
    ) -> Value {
        let columns = columns.into_iter().map(|(name, array)| (name, array, true));
        let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
        writer.write(&batch).unwrap();
        for key in keys {
            writer.append_key_value_metadata(KeyValue::new((*key).into(), String::new()));
        }
        let bytes = writer.into_inner().unwrap();
        std::fs::write(self.path.join(name), &bytes).unwrap();
        json!({ "add": {
            "path": name, "partitionValues": partition, "size": bytes.len(), "modificationTime": 0,
            "dataChange": true, "stats": json!({ "numRecords": batch.num_rows() }).to_string(),
        } })
    }

    /// Writes a deletion vector, and gives the actions that put it on a file.
    pub fn delete_rows(&self, added: &Value, rows: &[u16]) -> [Value; 2] {
        const VECTOR_MAGIC: u32 = 1_681_511_377;
        const ROARING_COOKIE: u32 = 12_346;
        // One bitmap of key 0, with one container of key 0, whose values start at byte 16.
        let header = [VECTOR_MAGIC, 1, 0, 0, ROARING_COOKIE, 1, (rows.len() as u32 - 1) << 16, 16];
        let values = rows.iter().flat_map(|row| row.to_le_bytes());
        let vector: Vec<_> = header.into_iter().flat_map(u32::to_le_bytes).chain(values).collect();
        let mut checksum = flate2::Crc::new();
        checksum.update(&vector);
        let [size, checksum] = [vector.len() as u32, checksum.sum()].map(u32::to_be_bytes);
        let name = "deletion_vector_00000000-0000-0000-0000-000000000000.bin";
        std::fs::write(self.path.join(name), [&[1][..], &size, &vector, &checksum].concat())
            .unwrap();
        let mut again = added.clone();
        again["add"]["deletionVector"] = json!({
            "storageType": "u", "pathOrInlineDv": "0".repeat(20), "offset": 1,
            "sizeInBytes": vector.len(), "cardinality": rows.len(),
        });
        [remove(added), again]
    }
}

pub fn remove(added: &Value) -> Value {
    json!({ "remove": { "path": added["add"]["path"], "dataChange": true, "deletionTimestamp": 0 } })
}

pub fn protocol(features: &[&str]) -> Value {
    json!({ "protocol": {
        "minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features,
    } })
}

pub fn field(name: &str, kind: impl Into<Value>) -> Value {
    json!({ "name": name, "type": kind.into(), "nullable": true, "metadata": {} })
}

pub fn metadata(fields: &[Value], partitioned_by: &[&str], configuration: Value) -> Value {
    json!({ "metaData": {
        "id": "00000000-0000-0000-0000-000000000001",
        "format": { "provider": "parquet", "options": {} },
        "schemaString": json!({ "type": "struct", "fields": fields }).to_string(),
        "partitionColumns": partitioned_by, "configuration": configuration, "createdTime": 0,
    } })
}
