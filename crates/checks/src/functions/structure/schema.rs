//! The objects of two schemas that belong to no pair of tables: views, sequences that number no
//! column, and large objects.

use std::sync::Arc;
use std::time::Duration;

use concord_canon::{PerSide, Role, SOURCE, TARGET};
use concord_connectors::structure::{SchemaObjects, Sequence};
use concord_error::{ErrorKind, Result, error};
use concord_federation::{Disclosure, Lease, Source, names};

use super::pairing::Tables;
use super::table::{Described, shown_counter};
use super::{ObjectDetails, sequence};
use crate::account::{Account, Fate, ObjectAccount};
use crate::context::Call;
use crate::functions::matching::{Match, Schemas};
use crate::options::{IGNORE_TABLES, TABLES};

/// A standby's sequence that is behind gets this long to catch up.
const SECOND_LOOK: Duration = Duration::from_secs(1);

/// What becomes a row.
pub struct Finding {
    pub labels: PerSide<Option<String>>,
    pub account: Account,
    pub details: Option<ObjectDetails>,
}

/// An error of one object becomes its finding.
pub async fn compare(call: &Call, schemas: &Schemas, views: &[Match]) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    if call.cx.skips_read(|| "the catalogs are read for views and sequences".into()) {
        return Ok(findings);
    }
    for found in views {
        let labels = found.labels().map(|label| label.map(String::from));
        findings.push(match view(found).await {
            Ok((account, details)) => Finding { labels, account, details },
            Err(error) if error.kind == ErrorKind::Canceled => return Err(error),
            Err(error) => Finding { labels, account: Account::Failed(error), details: None },
        });
    }
    // Where tables are picked by name, the rest of the schema is not asked about.
    if !call.options.has(TABLES) {
        match sequences(call, schemas).await {
            Ok(found) => findings.extend(found),
            Err(error) if error.kind == ErrorKind::Canceled => return Err(error),
            Err(error) => {
                let labels = schemas.sources.each_ref().map(|source| Some(source.name().into()));
                findings.push(Finding { labels, account: Account::Failed(error), details: None });
            }
        }
    }
    Ok(findings)
}

async fn view(found: &Match) -> Result<(Account, Option<ObjectDetails>)> {
    if found.is_ignored {
        return Ok((Account::IgnoredTable, None));
    }
    if let Some(problem) = &found.problem {
        return Err(problem.clone());
    }
    let mut views = found
        .tables
        .each_ref()
        .map(|view| view.as_ref().map(|view| Described::without_columns(&view.source, &view.info)));
    for view in views.iter_mut().flatten() {
        view.read().await.map_err(|error| view.source.add_context(error))?;
    }
    let fate = match &views {
        [Some(source), Some(target)] => {
            let pairings = Tables { source, target, target_name: &str::to_owned }.pair_up();
            pairings.into_iter().next().map_or(Fate::Hidden(SOURCE), |pairing| pairing.fate)
        }
        [Some(_), None] => Fate::Missing,
        [None, _] => Fate::Added,
    };
    let name = views.iter().flatten().map(|view| view.info.entry.name.clone()).next();
    let name = name.unwrap_or_default();
    let [source_value, target_value] = views.each_ref().map(|view| {
        let view = view.as_ref()?;
        Some(view.value(view.structure.objects.first()?))
    });
    let account = Account::Object(ObjectAccount { subject: format!("view {name}"), fate });
    Ok((account, Some(ObjectDetails { object: "view", name, source_value, target_value })))
}

async fn sequences(call: &Call, schemas: &Schemas) -> Result<Vec<Finding>> {
    let originals = read(schemas, SOURCE).await?;
    let mut findings = pair_up(call, schemas, [&originals, &read(schemas, TARGET).await?])?;
    let is_behind = |finding: &Finding| {
        matches!(&finding.account, Account::Object(ObjectAccount { fate: Fate::Behind(_), .. }))
    };
    if findings.iter().any(is_behind) {
        tokio::time::sleep(SECOND_LOOK).await;
        findings = pair_up(call, schemas, [&originals, &read(schemas, TARGET).await?])?;
    }
    // What is hidden in the target shows as missing. What is hidden in the source would not show.
    for schema in originals.partly_hidden {
        let label = names::join(&[schemas.sources[SOURCE].name(), &schema]);
        let hidden = error!(PermissionDenied, "the login may not see all that is in \"{label}\"")
            .with_hint(
                "Grant it the right to read the whole schema, or list its tables in tables.",
            );
        let labels = [Some(label), None];
        findings.push(Finding { labels, account: Account::Failed(hidden), details: None });
    }
    Ok(findings)
}

async fn read(schemas: &Schemas, role: Role) -> Result<SchemaObjects> {
    let source = &schemas.sources[role];
    if !source.speaks_sql() {
        return Ok(SchemaObjects::default());
    }
    let names: Vec<_> = schemas.pairs.iter().filter_map(|pair| pair[role].clone()).collect();
    let mut lease = Lease::take(source).await.map_err(|error| source.add_context(error))?;
    let objects = lease.call(|connection| connection.schema_objects(&names)).await;
    let objects = objects.map_err(|error| source.add_context(error))?;
    lease.release().await;
    Ok(objects)
}

/// Such sequences have nothing but their names to go by.
fn pair_up(
    call: &Call,
    schemas: &Schemas,
    objects: PerSide<&SchemaObjects>,
) -> Result<Vec<Finding>> {
    let [originals, copies] = objects.map(|objects| &objects.sequences);
    let known = originals.iter().map(|sequence| sequence.name.as_str());
    let ignored =
        call.options.get(IGNORE_TABLES).iter().map(|name| names::picker(name, known.clone()));
    let ignored = ignored.collect::<Result<Vec<_>>>()?;
    let may_show = schemas.sources.iter().all(|source| source.allow(Disclosure::Key, "").is_ok());
    let mut findings = Vec::new();
    for original in originals.iter().filter(|sequence| !sequence.numbers_a_column) {
        let pair =
            schemas.pairs.iter().find(|pair| pair[SOURCE].as_ref() == Some(&original.schema));
        if pair.is_none() && !schemas.are_whole_sources {
            continue;
        }
        let schema = pair.and_then(|pair| pair[TARGET].as_ref()).unwrap_or(&original.schema);
        let beside: Vec<_> = copies.iter().filter(|copy| copy.schema == *schema).collect();
        let at =
            names::find(&original.name, beside.iter().map(|copy| copy.name.as_str()), "sequence")?;
        let both: PerSide<Option<&Sequence>> = [Some(original), at.map(|at| beside[at])];
        let fate = both[TARGET].map_or(Fate::Missing, |copy| {
            sequence::against_source([&original.counter, &copy.counter], may_show)
        });
        let name = original.name.clone();
        let account = match ignored.iter().any(|fits| fits(&name)) {
            true => Account::IgnoredTable,
            false => Account::Object(ObjectAccount { subject: format!("sequence {name}"), fate }),
        };
        let labels = Role::BOTH.map(|role| {
            let Sequence { schema, name, .. } = both[role]?;
            Some(names::join(&[schemas.sources[role].name(), schema, name]))
        });
        let [source_value, target_value] =
            both.map(|sequence| Some(shown_counter(&sequence?.counter, may_show)));
        let details = Some(ObjectDetails { object: "sequence", name, source_value, target_value });
        findings.push(Finding { labels, account, details });
    }
    findings.extend(lost_large_objects(schemas, objects));
    Ok(findings)
}

/// No subscription carries them, and a row may name one in a column of any type.
fn lost_large_objects(schemas: &Schemas, objects: PerSide<&SchemaObjects>) -> Option<Finding> {
    let (wanted, found) = objects[SOURCE].large_objects.zip(objects[TARGET].large_objects)?;
    (schemas.are_whole_sources && found < wanted).then(|| {
        let fate = Fate::Behind(format!("is {found}, and the source's {wanted}"));
        let subject = "number of large objects".to_owned();
        let details = ObjectDetails {
            object: "large_objects",
            name: "pg_largeobject".into(),
            source_value: Some(wanted.to_string()),
            target_value: Some(found.to_string()),
        };
        let label = |source: &Arc<Source>| Some(names::join(&[source.name(), "pg_largeobject"]));
        Finding {
            labels: schemas.sources.each_ref().map(label),
            account: Account::Object(ObjectAccount { subject, fate }),
            details: Some(details),
        }
    })
}
