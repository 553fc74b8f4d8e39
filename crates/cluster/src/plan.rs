//! The plan of a job, its two operators, and their form on the wire.
//!
//! Ballista cuts a task's plan down to its partitions only at leaves that it knows, and runs any
//! other leaf whole in every task. So the leaf is a table in memory with a row for each task, and
//! an operator takes its work from its rows, never from its partition's number.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, RecordBatch, UInt32Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use ballista_core::execution_plans::ShuffleReaderExec;
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use concord_federation::cluster::{Job, Messages, Worker};
use concord_federation::from_datafusion;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{exec_datafusion_err, internal_datafusion_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::col;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tokio_util::sync::CancellationToken;

use crate::{Credentials, shuffle};

/// Tasks and messages alike are rows of this.
fn schema() -> SchemaRef {
    let fields = [("join", DataType::UInt32), ("bytes", DataType::Binary)];
    Arc::new(Schema::new(fields.map(|(name, ty)| Field::new(name, ty, false)).to_vec()))
}

fn row(join: u32, bytes: &[u8]) -> Result<RecordBatch> {
    let columns: [ArrayRef; 2] =
        [Arc::new(UInt32Array::from(vec![join])), Arc::new(BinaryArray::from_vec(vec![bytes]))];
    Ok(RecordBatch::try_new(schema(), columns.into())?)
}

/// The bytes of each row.
pub fn messages(batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static) -> Messages {
    let rows = |batch: RecordBatch| {
        let bytes = batch.columns().last().and_then(|bytes| bytes.as_binary_opt::<i32>());
        let rows = bytes.into_iter().flatten().flatten().map(|bytes| Ok(bytes.to_vec()));
        stream::iter(rows.collect::<Vec<_>>())
    };
    batches.map_err(from_datafusion).map_ok(rows).try_flatten().boxed()
}

pub fn plan(job: &Job) -> Result<Arc<dyn ExecutionPlan>> {
    let tasks = job.tasks.iter().map(|task| Ok(vec![row(0, task)?])).collect::<Result<Vec<_>>>()?;
    let read = Stage::over(MemorySourceConfig::try_new_exec(&tasks, schema(), None)?, READ, None);
    if job.joins == 0 {
        return Ok(read);
    }
    let by_join = Partitioning::Hash(vec![col("join", &schema())?], job.joins);
    Ok(Stage::over(Arc::new(RepartitionExec::try_new(read, by_join)?), JOIN, None))
}

const READ: &str = "ConcordRead";
const JOIN: &str = "ConcordJoin";

/// What it takes to run a stage.
#[derive(Debug)]
struct Workplace {
    worker: Arc<dyn Worker>,
    credentials: Credentials,
}

#[derive(Debug)]
struct Stage {
    /// [`READ`] or [`JOIN`].
    name: &'static str,
    input: Arc<dyn ExecutionPlan>,
    /// Only an executor has one.
    workplace: Option<Arc<Workplace>>,
    properties: Arc<PlanProperties>,
}

impl Stage {
    fn over(
        input: Arc<dyn ExecutionPlan>,
        name: &'static str,
        workplace: Option<Arc<Workplace>>,
    ) -> Arc<dyn ExecutionPlan> {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(schema()),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        ));
        Arc::new(Self { name, input, workplace, properties })
    }
}

impl ExecutionPlan for Stage {
    fn name(&self) -> &str {
        self.name
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    /// Rows that must meet in one join must not be dealt out again.
    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let input =
            children.pop().ok_or_else(|| internal_datafusion_err!("a stage has no input"))?;
        Ok(Self::over(input, self.name, self.workplace.clone()))
    }

    fn execute(
        &self,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let workplace = self.workplace.as_ref();
        let workplace =
            workplace.ok_or_else(|| exec_datafusion_err!("this process is no executor"))?;
        let worker = Arc::clone(&workplace.worker);
        let cancel = task.session_config().get_extension::<CancellationToken>();
        let cancel = cancel.as_deref().cloned().unwrap_or_default();
        let input = match self.input.downcast_ref::<ShuffleReaderExec>() {
            Some(reader) => {
                let files = reader.partition.get(partition).cloned();
                let files = files.ok_or_else(|| internal_datafusion_err!("a join has no input"))?;
                shuffle::read(files, &workplace.credentials)
            }
            None => self.input.execute(partition, task)?.boxed(),
        };
        let rows = match self.name {
            READ => messages(input)
                .map_ok(move |task| {
                    tracing::info!("starting a task");
                    worker.read(&task).map(|(join, bytes)| row(join, &bytes))
                })
                .map_err(|error| DataFusionError::External(error.into()))
                .try_flatten()
                .boxed(),
            _ => join(&*worker, input),
        };
        let cancelled = cancel.clone().cancelled_owned();
        let end = stream::once(async move {
            cancel.is_cancelled().then(|| Err(exec_datafusion_err!("cancelled")))
        });
        let rows = rows.take_until(cancelled).chain(end.filter_map(std::future::ready));
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema(), rows)))
    }
}

/// The scheduler must see an error of the input as it was, to know that a lost executor's output has
/// to be made again.
fn join(
    worker: &dyn Worker,
    input: BoxStream<'static, Result<RecordBatch>>,
) -> BoxStream<'static, Result<RecordBatch>> {
    let (failed, failures) = std::sync::mpsc::channel();
    let input = input.map_err(move |error| {
        let told = exec_datafusion_err!("{error}");
        let _ = failed.send(error);
        told
    });
    let joined = worker.join(messages(input));
    let as_it_was = move |error: concord_error::Error| {
        failures.try_recv().unwrap_or_else(|_| DataFusionError::External(error.into()))
    };
    joined.map_err(as_it_was).map(|bytes| row(0, &bytes?)).boxed()
}

impl DisplayAs for Stage {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

#[derive(Debug, Default)]
pub struct Codec {
    ballista: BallistaPhysicalExtensionCodec,
    workplace: Option<Arc<Workplace>>,
}

impl Codec {
    pub fn of_executor(worker: Arc<dyn Worker>, credentials: Credentials) -> Self {
        Self { workplace: Some(Arc::new(Workplace { worker, credentials })), ..Self::default() }
    }
}

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        task: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        match ([READ, JOIN].into_iter().find(|name| name.as_bytes() == bytes), inputs) {
            (Some(name), [input]) => {
                Ok(Stage::over(Arc::clone(input), name, self.workplace.clone()))
            }
            _ => self.ballista.try_decode(bytes, inputs, task, converter),
        }
    }

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        if ![READ, JOIN].contains(&node.name()) {
            return self.ballista.try_encode(node, bytes, converter);
        }
        bytes.extend(node.name().bytes());
        Ok(())
    }
}
