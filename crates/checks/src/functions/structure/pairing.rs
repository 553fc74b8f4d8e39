//! Pairs the objects of two tables by what they do, whatever their names.

use std::collections::BTreeSet;

use bigdecimal::BigDecimal;
use concord_canon::{Kind, PerSide, SOURCE, TARGET};
use concord_connectors::structure::{
    Definition, IndexKey, KeyPart, Object, PrintedSql, Reference, State,
};
use concord_federation::names;

use super::table::{Described, kind_of};
use crate::account::Fate;

/// An object of either table, with its partner if it has one.
pub struct Pairing<'a> {
    pub objects: PerSide<Option<&'a Object>>,
    pub fate: Fate,
}

/// Two tables whose objects have been read.
pub struct Tables<'a> {
    pub source: &'a Described,
    pub target: &'a Described,
    /// Gives the target's name for a table of the source.
    pub target_name: &'a (dyn Fn(&str) -> String + Sync),
}

impl<'a> Tables<'a> {
    /// The source's objects in their order, and then those that only the target has. The position of
    /// a sequence is left to the caller.
    pub fn pair_up(&self) -> Vec<Pairing<'a>> {
        let copies = &self.target.structure.objects;
        let wanted = self.source.structure.objects.iter().filter(|it| it.state != State::Disabled);
        let lone = |object| Pairing { objects: [Some(object), None], fate: Fate::Missing };
        let mut pairings: Vec<_> = wanted.map(lone).collect();
        let mut is_taken = vec![false; copies.len()];
        // Those that match go first, so that none is taken for the altered copy of another.
        for takes_altered in [false, true] {
            for pairing in pairings.iter_mut().filter(|pairing| pairing.objects[TARGET].is_none()) {
                let Some(original) = pairing.objects[SOURCE] else { continue };
                let mut candidates: Vec<_> = (0..copies.len()).collect();
                candidates
                    .sort_by_key(|at| (is_taken[*at], kind_of(&copies[*at]) != kind_of(original)));
                let found = candidates.into_iter().find_map(|at| {
                    let fate = self.compare(original, &copies[at])?;
                    let is_match = matches!(fate, Fate::Kept | Fate::Exists | Fate::Declared);
                    // One object serves for two only if it is known to do what both do.
                    let is_free = !is_taken[at] || fate == Fate::Kept;
                    (is_free && (is_match || takes_altered)).then_some((at, fate))
                });
                if let Some((at, fate)) = found {
                    // A unique key serves as an index, but is still a rule that needs explaining.
                    is_taken[at] |= is_index(original) == is_index(&copies[at]);
                    *pairing = Pairing { objects: [Some(original), Some(&copies[at])], fate };
                }
            }
        }
        pairings.retain(|pairing| {
            pairing.objects[TARGET].is_some() || !pairing.objects[SOURCE].is_some_and(is_implicit)
        });
        for pairing in &mut pairings {
            if let [Some(original), None] = pairing.objects {
                pairing.fate = self.fate_of_lost(original);
            }
        }
        let added =
            copies.iter().zip(is_taken).filter(|(copy, is_taken)| !is_taken && !is_implicit(copy));
        pairings.extend(added.map(|(copy, _)| Pairing {
            objects: [None, Some(copy)],
            fate: self.fate_of_added(copy),
        }));
        pairings
    }

    fn is_one_language(&self) -> bool {
        self.source.structure.language == self.target.structure.language
    }

    fn fate_of_lost(&self, original: &Object) -> Fate {
        if !self.source.columns_of(original).is_disjoint(&self.source.ignored) {
            Fate::Ignored
        } else if original.definition == Definition::Check(None) {
            Fate::Hidden(SOURCE)
        } else if is_index(original) && self.target.structure.has_no_indexes {
            Fate::Needless
        } else if matches!(original.definition, Definition::View(_)) {
            Fate::Differs("is a table".into())
        } else {
            Fate::Missing
        }
    }

    /// Whether an object that only the target has could refuse a write that the source takes.
    fn fate_of_added(&self, copy: &Object) -> Fate {
        let target = self.target;
        let columns = target.columns_of(copy);
        let is_filled_in = |column: &String| {
            target.structure.objects.iter().any(|other| {
                let fills = matches!(
                    other.definition,
                    Definition::Default(_) | Definition::Sequence(_) | Definition::Generated(_)
                );
                fills && target.shared_name(&other.name) == *column
            })
        };
        let is_new = |column: &String| target.unpaired.contains(column);
        let originals =
            self.source.structure.objects.iter().filter(|it| it.state != State::Disabled);
        let is_harmless = match &copy.definition {
            _ if matches!(copy.state, State::Disabled | State::Declared) => true,
            Definition::Index(_) | Definition::Default(_) | Definition::Sequence(_) => true,
            Definition::NotNull => {
                columns.iter().all(|column| is_new(column) && is_filled_in(column))
            }
            Definition::View(_) => false,
            Definition::Generated(_) => columns.iter().all(is_new),
            _ if !columns.is_empty() && columns.iter().all(is_new) => true,
            // Another engine may need a check for what the source's type says, as for an enum.
            Definition::Check(_) if !self.is_one_language() => true,
            Definition::PrimaryKey(key) | Definition::Unique(key) if is_plain(key) => {
                originals.into_iter().any(|original| match &original.definition {
                    Definition::PrimaryKey(key) | Definition::Unique(key) => {
                        let is_whole = is_plain(key) && key.predicate.is_none();
                        is_whole && self.source.columns_of(original).is_subset(&columns)
                    }
                    _ => false,
                })
            }
            _ => originals.into_iter().any(|original| {
                !is_index(original) && self.compare(original, copy) == Some(Fate::Kept)
            }),
        };
        match is_harmless {
            true => Fate::Added,
            false if !columns.is_disjoint(&target.ignored) => Fate::Ignored,
            false => Fate::Restricts,
        }
    }

    /// How a copy stands to an original. `None` if it is another object altogether.
    fn compare(&self, original: &Object, copy: &Object) -> Option<Fate> {
        use Definition::*;
        // What the whole table has, each of its partitions has.
        if copy.partition.is_some() && copy.partition != original.partition {
            return None;
        }
        let is_hidden = [original, copy].iter().any(|object| object.definition == Check(None));
        if self.source.columns_of(original) != self.target.columns_of(copy) && !is_hidden {
            return None;
        }
        let fate = match (&original.definition, &copy.definition) {
            (PrimaryKey(_), Unique(_)) => Fate::Differs("is only a unique key".into()),
            (PrimaryKey(_) | Unique(_), Index(_)) => Fate::Differs("is not unique".into()),
            (PrimaryKey(a) | Unique(a), PrimaryKey(b) | Unique(b)) => self.unique_keys(a, b),
            (Index(a), Index(b) | PrimaryKey(b) | Unique(b)) => self.indexes(a, b)?,
            (ForeignKey(a), ForeignKey(b)) => self.references([a, b], copy.state),
            (NotNull, NotNull) | (Sequence(_), Sequence(_)) => Fate::Kept,
            (Default(Some(a)), Default(Some(b))) => self.defaults([original, copy], [a, b]),
            (Check(None), Check(_)) => Fate::Hidden(SOURCE),
            (Check(_), Check(None)) => Fate::Hidden(TARGET),
            (Default(a), Default(b)) | (Generated(a), Generated(b)) | (Check(a), Check(b)) => {
                self.expressions([a, b], copy)
            }
            (View(a), View(b)) => self.views([a, b]),
            _ => return None,
        };
        Some(match (fate, copy.state) {
            (_, State::Disabled) => Fate::Differs("is disabled or invalid".into()),
            (Fate::Kept | Fate::Exists, State::NotValidated)
                if original.state == State::InForce =>
            {
                Fate::Differs("is not validated".into())
            }
            (Fate::Kept | Fate::Exists, State::Declared) if original.state != State::Declared => {
                Fate::Declared
            }
            (fate, _) => fate,
        })
    }

    fn is_same_sql(&self, original: &str, copy: &str) -> bool {
        self.source.vocabulary.is_same_expression(original, &self.target.vocabulary, copy)
    }

    fn expressions(&self, sql: PerSide<&PrintedSql>, copy: &Object) -> Fate {
        match sql {
            _ if !self.is_one_language() => Fate::Exists,
            [None, _] => Fate::Hidden(SOURCE),
            [_, None] => Fate::Hidden(TARGET),
            [Some(a), Some(b)] if self.is_same_sql(a, b) => Fate::Kept,
            _ => Fate::Differs(format!("is {}", self.target.value(copy))),
        }
    }

    fn views(&self, queries: PerSide<&PrintedSql>) -> Fate {
        let [originals, copies] = [self.source, self.target].map(|view| {
            Vec::from_iter(view.info.columns.iter().map(|column| column.name.as_str()))
        });
        let partners = names::pair_up(&originals, &copies, "column");
        let lost =
            originals.iter().zip(partners).find(|(_, partner)| !matches!(partner, Ok(Some(_))));
        match (queries, lost) {
            (_, Some((column, _))) => Fate::Differs(format!("has no column {column}")),
            _ if !self.is_one_language() => Fate::Exists,
            ([None, _], _) => Fate::Hidden(SOURCE),
            ([_, None], _) => Fate::Hidden(TARGET),
            ([Some(a), Some(b)], _)
                if self.source.vocabulary.is_same_query(a, &self.target.vocabulary, b) =>
            {
                Fate::Kept
            }
            _ => Fate::Differs("has another query".into()),
        }
    }

    /// Constants of numbers and texts are compared by value, also across engines.
    fn defaults(&self, [original, copy]: PerSide<&Object>, [a, b]: PerSide<&String>) -> Fate {
        let kinds = [self.source.column(&original.name), self.target.column(&copy.name)]
            .map(|column| column.map_or(Kind::Other, |column| column.ty.kind));
        let number = |text: &str| match text {
            "t" | "true" => Some(1.into()),
            "f" | "false" => Some(0.into()),
            _ => text.parse::<BigDecimal>().ok(),
        };
        let is_number = |kind: &Kind| {
            use Kind::{Boolean, Decimal, Flag, Float, Integer};
            matches!(kind, Boolean | Flag | Integer { .. } | Decimal { .. } | Float { .. })
        };
        let constants = self.source.vocabulary.constant(a).zip(self.target.vocabulary.constant(b));
        let are_equal = constants.and_then(|(a, b)| match kinds {
            [Kind::Text { padded: false, .. }, Kind::Text { padded: false, .. }] => Some(a == b),
            [Kind::Text { .. }, Kind::Text { .. }] => Some(a.trim_end() == b.trim_end()),
            _ if kinds.iter().all(is_number) => Some(number(&a)? == number(&b)?),
            _ => None,
        });
        match are_equal {
            Some(true) => Fate::Kept,
            Some(false) => Fate::Differs(format!("is {}", self.target.value(copy))),
            None => self.expressions([&Some(a.clone()), &Some(b.clone())], copy),
        }
    }

    /// Across engines, two expressions of the same columns are taken for one.
    fn is_same_part(&self, original: &KeyPart, copy: &KeyPart) -> bool {
        match (original, copy) {
            (KeyPart::Expression(a), KeyPart::Expression(b)) if self.is_one_language() => {
                self.is_same_sql(a, b)
            }
            (KeyPart::Column(_), KeyPart::Column(_))
            | (KeyPart::Expression(_), KeyPart::Expression(_)) => {
                self.source.columns_of_part(original) == self.target.columns_of_part(copy)
            }
            _ => false,
        }
    }

    fn indexes(&self, original: &IndexKey, copy: &IndexKey) -> Option<Fate> {
        let is_in_order = original.parts.len() == copy.parts.len()
            && original.parts.iter().zip(&copy.parts).all(|(a, b)| self.is_same_part(a, b));
        // One engine's index of words over two columns is another's over one expression.
        let are_computed = !self.is_one_language() && !is_plain(original) && !is_plain(copy);
        (is_in_order || are_computed)
            .then(|| self.coverage(original, copy, copy.predicate.is_none()))
    }

    /// The order of its columns does not change what a key refuses.
    fn unique_keys(&self, original: &IndexKey, copy: &IndexKey) -> Fate {
        let has_partner = |a: &KeyPart| copy.parts.iter().any(|b| self.is_same_part(a, b));
        if original.parts.len() != copy.parts.len() || !original.parts.iter().all(has_partner) {
            return Fate::Differs("is over other expressions".into());
        }
        let ignores_case = |table: &Described, part: &KeyPart| match part {
            KeyPart::Column(name) => table.traits(name).ignores_case,
            KeyPart::Expression(_) => None,
        };
        let has_other_case_rule = |a: &KeyPart| {
            let partner = copy.parts.iter().find(|b| self.is_same_part(a, b));
            let found = partner.and_then(|b| ignores_case(self.target, b));
            ignores_case(self.source, a).zip(found).is_some_and(|(wanted, found)| wanted != found)
        };
        if original.parts.iter().any(has_other_case_rule) {
            return Fate::Differs("treats letter case otherwise".into());
        }
        let nullable = |table: &Described, key: &IndexKey| -> BTreeSet<String> {
            let required =
                table.structure.objects.iter().filter(|it| it.definition == Definition::NotNull);
            let required: BTreeSet<_> = required.map(|it| table.shared_name(&it.name)).collect();
            let columns = key.parts.iter().flat_map(|part| table.columns_of_part(part));
            columns.filter(|column| !required.contains(column)).collect()
        };
        // A condition that only leaves out the key's NULLs is how SQL Server lets them repeat.
        let skips_nulls = |table: &Described, key: &IndexKey| {
            key.predicate.as_deref().is_some_and(|sql| {
                table.vocabulary.only_excludes_nulls(sql)
                    && table.vocabulary.columns_in(sql) == nullable(table, key)
            })
        };
        let sides = [(self.source, original), (self.target, copy)];
        let refuses_nulls =
            sides.map(|(table, key)| key.nulls_are_equal && !skips_nulls(table, key));
        if refuses_nulls[SOURCE] != refuses_nulls[TARGET]
            && !nullable(self.source, original).is_empty()
        {
            return Fate::Differs("treats repeated NULLs otherwise".into());
        }
        if original.is_deferrable != copy.is_deferrable && self.is_one_language() {
            return deferral(copy.is_deferrable);
        }
        let are_whole =
            sides.iter().all(|(table, key)| key.predicate.is_none() || skips_nulls(table, key));
        self.coverage(original, copy, are_whole)
    }

    /// Compares the rows that two keys cover, unless that is known to be fine, and their options.
    fn coverage(&self, original: &IndexKey, copy: &IndexKey, covers_enough: bool) -> Fate {
        let has_same_rows = match (&original.predicate, &copy.predicate) {
            _ if covers_enough => true,
            (Some(a), Some(b)) => !self.is_one_language() || self.is_same_sql(a, b),
            _ => false,
        };
        let [wanted, found] = [original, copy].map(|key| BTreeSet::from_iter(&key.options));
        let has_sql = original.predicate.is_some() || !is_plain(original);
        match self.is_one_language() {
            _ if !has_same_rows => Fate::Differs("covers other rows".into()),
            true if wanted != found => Fate::Differs("is of another kind".into()),
            false if has_sql => Fate::Exists,
            _ => Fate::Kept,
        }
    }

    /// A key that is only declared does nothing on a delete or an update.
    fn references(&self, [original, copy]: PerSide<&Reference>, state: State) -> Fate {
        let is_namesake = |a: &str, b: &str| matches!(names::find(a, [b], "table"), Ok(Some(_)));
        let [own, other] = [self.source, self.target].map(|table| &table.info.entry);
        let is_to_itself = [(original, own), (copy, other)]
            .iter()
            .all(|(key, table)| key.parent == table.name && key.parent_schema == table.schema);
        let is_same_schema = match original.parent_schema == own.schema {
            true => copy.parent_schema == other.schema,
            false => is_namesake(&original.parent_schema, &copy.parent_schema),
        };
        let is_same_parent = is_to_itself
            || (is_same_schema && is_namesake(&(self.target_name)(&original.parent), &copy.parent));
        let has_partner = |(column, parent): &(String, String)| {
            copy.columns.iter().any(|(copied, copied_parent)| {
                let is_renamed =
                    self.source.shared_name(parent) == self.target.shared_name(copied_parent);
                self.source.shared_name(column) == self.target.shared_name(copied)
                    && (is_namesake(parent, copied_parent) || is_renamed)
            })
        };
        if !is_same_parent || !original.columns.iter().all(has_partner) {
            let columns: Vec<_> = copy.columns.iter().map(|(_, parent)| parent.as_str()).collect();
            Fate::Differs(format!(
                "refers to {}.{} ({})",
                copy.parent_schema,
                copy.parent,
                columns.join(", ")
            ))
        } else if original.on_delete != copy.on_delete && state != State::Declared {
            Fate::Differs("does something else on delete".into())
        } else if original.on_update != copy.on_update && state != State::Declared {
            Fate::Differs("does something else on update".into())
        } else if original.is_deferrable && !copy.is_deferrable && self.is_one_language() {
            deferral(false)
        } else {
            Fate::Kept
        }
    }
}

fn deferral(is_deferrable: bool) -> Fate {
    Fate::Differs(if is_deferrable { "is deferrable" } else { "is not deferrable" }.into())
}

fn is_index(object: &Object) -> bool {
    matches!(object.definition, Definition::Index(_))
}

fn is_implicit(object: &Object) -> bool {
    matches!(object.definition, Definition::Sequence(counter) if counter.is_implicit)
}

fn is_plain(key: &IndexKey) -> bool {
    key.parts.iter().all(|part| matches!(part, KeyPart::Column(_)))
}
