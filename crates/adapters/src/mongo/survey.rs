//! Finds the fields of a collection: from a sample, and then from the documents that the server
//! finds not to fit what is known.

use std::borrow::Cow;

use concord_error::Result;
use mongodb::bson::{Bson, Document, doc};
use mongodb::options::FindOptions;

use super::decode::{self, alias, is_plain};
use super::reading::Reading;
use crate::documents::{Datum, Shape, Type};

/// When this many do not fit, it pays to ask again with what they have taught. The last round has
/// no limit.
const MISFITS_OF_EACH_ROUND: [Option<u32>; 4] = [Some(2000), Some(2000), Some(2000), None];

pub struct Survey {
    pub shape: Shape,
    /// No document had a field or a type that the shape lacks.
    pub is_complete: bool,
    pub is_empty: bool,
}

impl Survey {
    /// Reads `size` documents from the start, and as many from the end unless this is a view,
    /// which would have to sort all of them.
    pub async fn sample(reading: &mut Reading, size: u32, is_view: bool) -> Result<Self> {
        let mut survey = Self { shape: Shape::default(), is_complete: false, is_empty: true };
        survey.is_complete = survey.learn(reading, doc! {}, None, Some(size)).await?;
        if !survey.is_complete && !is_view {
            survey.learn(reading, doc! {}, Some(doc! { "$natural": -1 }), Some(size)).await?;
        }
        if survey.shape.fields[0].members.is_empty() {
            survey.shape.learn(&vec![(Cow::Borrowed("_id"), Datum::Null)])?;
        }
        Ok(survey)
    }

    pub async fn complete(&mut self, reading: &mut Reading) -> Result<()> {
        for limit in MISFITS_OF_EACH_ROUND {
            if !self.is_complete {
                let misfits = doc! { "$nor": [{ "$jsonSchema": self.schema(0) }] };
                self.is_complete = self.learn(reading, misfits, None, limit).await?;
            }
        }
        Ok(())
    }

    /// Whether it came to the end before the limit.
    async fn learn(
        &mut self,
        reading: &mut Reading,
        filter: Document,
        sort: Option<Document>,
        limit: Option<u32>,
    ) -> Result<bool> {
        let mut options = FindOptions::default();
        (options.sort, options.limit) = (sort, limit.map(i64::from));
        reading.find(filter, options).await?;
        let mut count = 0_u64;
        while let Some(raw) = reading.next().await? {
            self.shape
                .learn(&decode::document(raw).map_err(|error| decode::add_context(raw, error))?)?;
            (count, self.is_empty) = (count + 1, false);
        }
        Ok(limit.is_none_or(|limit| count < u64::from(limit)))
    }

    /// What a field is known to hold. A member that cannot be named never fits.
    fn schema(&self, at: usize) -> Document {
        let field = &self.shape.fields[at];
        let mut types: Vec<_> = field.types.iter().map(alias).collect();
        types.extend((at > 0).then_some("null"));
        types.sort_unstable();
        types.dedup();
        let mut schema = doc! { "bsonType": types };
        if field.types.contains(&Type::OBJECT) && !field.is_whole {
            let members = field.members.iter().map(|at| (&self.shape.fields[*at].name, *at));
            let members = members.filter(|(name, _)| is_plain(name));
            let members = members.map(|(name, at)| (name.clone(), Bson::Document(self.schema(at))));
            schema.insert("properties", members.collect::<Document>());
            schema.insert("additionalProperties", false);
        }
        schema
    }
}
