//! Whether the target can store every row that the source can: by its columns' types, its
//! identities, its partitions and its durability. The rows that it holds today do not show that.

use std::mem::discriminant;

use concord_canon::{ColumnType, Kind, Narrowing, PerSide, Role, SOURCE, TARGET, match_types};
use concord_connectors::structure::{ColumnTraits, Definition, Object, Repertoire};
use concord_error::Result;
use concord_report::MASK;

use super::ObjectDetails;
use super::table::Described;
use crate::account::{Fate, ObjectAccount};
use crate::bind::Bound;
use crate::options::EQUIVALENT_TYPES;

/// One way in which the target falls short of the source.
pub type Shortfall = (ObjectAccount, ObjectDetails);

/// Lists only what fails, or calls for a note.
pub fn shortfalls(bound: &Bound, tables: &PerSide<Described>) -> Result<Vec<Shortfall>> {
    if tables.iter().any(|table| table.info.entry.is_view) {
        return Ok(Vec::new());
    }
    let mut found = narrow_columns(bound, tables)?;
    found.extend(strict_identities(tables));
    found.extend(lost_replica_identity(tables));
    found.extend(lost_partitions(tables));
    found.extend(lost_durability(tables));
    found.extend(lost_transactions(tables));
    Ok(found)
}

fn narrow_columns(bound: &Bound, tables: &PerSide<Described>) -> Result<Vec<Shortfall>> {
    let equivalents = bound.options.get(EQUIVALENT_TYPES)?;
    let is_one_engine = tables[SOURCE].structure.language == tables[TARGET].structure.language;
    let mut found = Vec::new();
    for pair in bound.columns.pairs.iter().filter(|pair| !pair.ignored) {
        let stored = Role::BOTH
            .map(|role| tables[role].column(&bound.sides[role].column(pair.columns[role]).name));
        let [Some(original), Some(copy)] = stored else { continue };
        let (wanted, given) = (&original.ty, &copy.ty);
        let is_accepted = equivalents.iter().any(|(a, b)| {
            (wanted.is_named(a) && given.is_named(b)) || (wanted.is_named(b) && given.is_named(a))
        });
        let traits = [tables[SOURCE].traits(&original.name), tables[TARGET].traits(&copy.name)];
        let may_show = tables[SOURCE].may_show_values(&original.name)
            && tables[TARGET].may_show_values(&copy.name);
        let kept = Vec::from_iter(given.labels.iter().chain(&traits[TARGET].labels));
        let is_lost = |label: &&String| !kept.is_empty() && !kept.contains(label);
        let of_type = match wanted.labels.iter().chain(&traits[SOURCE].labels).find(is_lost) {
            _ if is_accepted => None,
            Some(label) if may_show => {
                Some(format!("lacks the label '{label}' of the source's enum"))
            }
            Some(_) => Some("lacks a label of the source's enum".into()),
            None if is_narrower(wanted, given, is_one_engine) => {
                Some(format!("is {}, which holds less than {}", given.native, wanted.native))
            }
            None => fewer_characters(&traits, is_one_engine),
        };
        let Some(how) = of_type.or_else(|| other_stamp(&traits)) else { continue };
        // The type of MySQL's enum lists its labels.
        let shown = |ty: &ColumnType| match ty.native.starts_with("enum(") && !may_show {
            true => MASK.to_owned(),
            false => ty.native.clone(),
        };
        let subject = format!("column {}", original.name);
        let details = ObjectDetails {
            object: "column",
            name: original.name.clone(),
            source_value: Some(shown(wanted)),
            target_value: Some(shown(given)),
        };
        found.push((ObjectAccount { subject, fate: Fate::Differs(how) }, details));
    }
    Ok(found)
}

/// Two engines have other names for one regional set, so those are told apart only within one.
fn fewer_characters(
    [source, target]: &PerSide<ColumnTraits>,
    is_one_engine: bool,
) -> Option<String> {
    let (wanted, of_source) = source.characters.as_ref()?;
    let (given, of_target) = target.characters.as_ref()?;
    let are_regional = [*of_source, *of_target] == [Repertoire::Regional; 2];
    (of_target < of_source || (are_regional && is_one_engine && wanted != given))
        .then(|| format!("is in {given}, which lacks characters of {wanted}"))
}

fn other_stamp([source, target]: &PerSide<ColumnTraits>) -> Option<String> {
    match (source.is_stamped_on_update?, target.is_stamped_on_update?) {
        (true, false) => Some("lacks ON UPDATE CURRENT_TIMESTAMP".into()),
        (false, true) => Some("has gained ON UPDATE CURRENT_TIMESTAMP".into()),
        _ => None,
    }
}

/// Another engine may have no type that holds as much. So across engines, only a tighter limit on a
/// kind of value that the source limits too counts.
fn is_narrower(source: &ColumnType, target: &ColumnType, is_one_engine: bool) -> bool {
    let is_limited = matches!(
        source.kind,
        Kind::Integer { .. }
            | Kind::Decimal { precision: Some(_), .. }
            | Kind::Text { length: Some(_), .. }
            | Kind::Binary { length: Some(_) }
    );
    match match_types(source, target).narrowing {
        _ if source.loose || target.loose => false,
        None | Some(Narrowing::InstantsOnlyInTarget) => false,
        Some(_) if is_one_engine => true,
        // A signed `bigint` is the largest integer that most engines have.
        Some(Narrowing::Bits(64)) => false,
        Some(_) => is_limited && discriminant(&source.kind) == discriminant(&target.kind),
    }
}

/// The target's identities that refuse a value that the source's column takes. One passes only where
/// its engine has no other counterpart to the numbering of the source's column.
fn strict_identities([source, target]: &PerSide<Described>) -> Vec<Shortfall> {
    let has_no_choice = target.structure.has_only_strict_identities
        && source.structure.language != target.structure.language;
    let mut found = Vec::new();
    for column in &target.structure.strict_identities {
        let name = target.shared_name(column);
        if target.unpaired.contains(&name) || source.structure.strict_identities.contains(&name) {
            continue;
        }
        let numbers_it = |object: &Object| {
            object.name == name && matches!(object.definition, Definition::Sequence(_))
        };
        let (subject, fate) = if has_no_choice && source.structure.objects.iter().any(numbers_it) {
            (format!("rule that no insert may give {name} a value"), Fate::Added)
        } else {
            let how = "is always generated, so it refuses an insert that gives it a value";
            (format!("column {name}"), Fate::Differs(how.into()))
        };
        let details = ObjectDetails {
            object: "identity",
            name,
            source_value: Some("takes given values".into()),
            target_value: Some("always generated".into()),
        };
        found.push((ObjectAccount { subject, fate }, details));
    }
    found
}

/// A publication for the way back is often made on the target just before a switch.
fn lost_replica_identity([source, target]: &PerSide<Described>) -> Option<Shortfall> {
    let publication = target.structure.published_without_identity.as_ref()?;
    source.structure.published_without_identity.is_none().then(|| {
        let name = &target.info.entry.name;
        let fate = Fate::Differs(format!(
            "is in publication \"{publication}\" without a replica identity, so it refuses updates or deletes"
        ));
        let details = ObjectDetails {
            object: "replica_identity",
            name: name.clone(),
            source_value: None,
            target_value: Some("none".into()),
        };
        (ObjectAccount { subject: format!("table {name}"), fate }, details)
    })
}

/// Bounds can be compared only where both tables are partitioned by the same key.
fn lost_partitions([source, target]: &PerSide<Described>) -> Vec<Shortfall> {
    let (Some(original), Some(copy)) =
        (&source.structure.partitioning, &target.structure.partitioning)
    else {
        return Vec::new();
    };
    if copy.takes_any_row
        || !source.vocabulary.is_same_expression(&original.key, &target.vocabulary, &copy.key)
    {
        return Vec::new();
    }
    let key_columns = source.vocabulary.columns_in(&original.key);
    let may_show = key_columns.iter().all(|column| source.may_show_values(column));
    let is_kept = |bounds: &String| copy.partitions.iter().any(|(_, other)| other == bounds);
    let lost = original.partitions.iter().filter(|(_, bounds)| !is_kept(bounds));
    lost.map(|(name, bounds)| {
        let bounds = if may_show { bounds.as_str() } else { MASK };
        let subject = format!("partition {name} ({bounds})");
        let details = ObjectDetails {
            object: "partition",
            name: name.clone(),
            source_value: Some(bounds.to_owned()),
            target_value: None,
        };
        (ObjectAccount { subject, fate: Fate::Missing }, details)
    })
    .collect()
}

fn lost_durability([source, target]: &PerSide<Described>) -> Option<Shortfall> {
    let unlogged = target.structure.unlogged.as_ref()?;
    source.structure.unlogged.is_none().then(|| {
        let fate = Fate::Differs("is unlogged, so a crash would empty it".into());
        let details = ObjectDetails {
            object: "durability",
            name: unlogged.clone(),
            source_value: Some("logged".into()),
            target_value: Some("unlogged".into()),
        };
        (ObjectAccount { subject: format!("table {unlogged}"), fate }, details)
    })
}

fn lost_transactions([source, target]: &PerSide<Described>) -> Option<Shortfall> {
    let engine = target.structure.engine_without_transactions.as_ref()?;
    source.structure.engine_without_transactions.is_none().then(|| {
        let name = &target.info.entry.name;
        let fate = Fate::Differs(format!("is stored by {engine}, which has no transactions"));
        let details = ObjectDetails {
            object: "durability",
            name: name.clone(),
            source_value: Some("transactional".into()),
            target_value: Some(engine.clone()),
        };
        (ObjectAccount { subject: format!("table {name}"), fate }, details)
    })
}
