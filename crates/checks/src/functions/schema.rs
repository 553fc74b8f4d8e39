//! `reconcile_schema`: which columns have a partner, and whether their types mean the same.

use concord_canon::{SOURCE, TARGET, TypeMatch, match_types};
use concord_error::Result;

use crate::output::row;
use crate::plan::{Prepared, Use};
use crate::verdict::{Status, Verdict};

pub async fn check(prepared: &Prepared) -> Result<Vec<Verdict>> {
    let equivalents = prepared.options.assignments("equivalent_types")?;
    let mut verdicts = Vec::new();
    for (index, pair) in prepared.columns.pairs.iter().enumerate().filter(|(_, pair)| !pair.ignored)
    {
        let [source, target] =
            [SOURCE, TARGET].map(|side| prepared.sides[side].column(pair.columns[side]));
        let rule = prepared.field(pair, Some(index), Use::Value)?.rule;
        let TypeMatch { matches, narrowing } = match_types(&source.ty, &target.ty);
        let is_declared_alike = |(a, b): &(&str, &str)| {
            (source.ty.is_named(a) && target.ty.is_named(b))
                || (source.ty.is_named(b) && target.ty.is_named(a))
        };
        let matches = matches
            || prepared.policies.is_overridden(index)
            || equivalents.iter().any(is_declared_alike);
        let (category, verb) =
            if matches { ("matched", "matches") } else { ("type_mismatch", "does not match") };
        let summary = format!("{}: {} {verb} {}.", pair.name, source.ty.native, target.ty.native);
        let mut verdict =
            Verdict::new("schema", Status::of(matches), Some((!matches).into()), summary);
        verdict.notes =
            narrowing.iter().map(ToString::to_string).chain(rule.notes.clone()).collect();
        let types = (source.ty.native.as_str(), target.ty.native.as_str());
        verdict.further = row![
            source.name.as_str(),
            target.name.as_str(),
            types.0,
            types.1,
            rule.form().to_string(),
            category
        ];
        verdicts.push(((SOURCE, pair.columns[SOURCE]), verdict));
    }
    for (side, category, other) in
        [(SOURCE, "missing_in_target", "target"), (TARGET, "missing_in_source", "source")]
    {
        for index in &prepared.columns.alone[side] {
            let column = prepared.sides[side].column(*index);
            let mut verdict = Verdict::new(
                "schema",
                Status::Fail,
                Some(1),
                format!("{} is not in the {other}.", column.name),
            );
            let on = |own: usize, text: &str| (own == side).then(|| text.to_owned());
            let (name, native) = (&column.name, &column.ty.native);
            verdict.further = row![
                on(SOURCE, name),
                on(TARGET, name),
                on(SOURCE, native),
                on(TARGET, native),
                None::<&str>,
                category
            ];
            verdicts.push(((side, *index), verdict));
        }
    }
    verdicts.sort_by_key(|(position, _)| *position);
    prepared.cx.record(prepared.evidence("schema"));
    Ok(verdicts.into_iter().map(|(_, verdict)| verdict).collect())
}
