//! Translates a join of two relations of one source. Each side becomes a derived table, which
//! engines merge back into the query.

use std::sync::Arc;

use concord_canon::Kind;
use concord_dialects::expressions::{Features, Operand};
use datafusion::common::{JoinType, NullEquality};
use datafusion::logical_expr::Join;

use super::Rule;
use super::relations::Relation;
use crate::remote::Comparison;
use crate::{Condition, Output};

/// The two sides of a join as derived tables, and what their rows must meet.
struct Sides {
    left: Relation,
    right: Relation,
    /// Each pair of values that must be equal, the left one first.
    keys: Vec<[Output; 2]>,
    /// The keys' equalities, and then the join's other condition if it has one.
    conditions: Vec<String>,
    features: Features,
}

impl Rule {
    pub fn join(&self, join: &Join) -> Option<Relation> {
        let mut sides = self.sides(join)?;
        let mut join_type = join.join_type;
        if matches!(join_type, JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark) {
            std::mem::swap(&mut sides.left, &mut sides.right);
            sides.keys.iter_mut().for_each(|pair| pair.reverse());
            join_type = join_type.swap();
        }
        if !sides.is_efficient(join_type) {
            return None;
        }
        match join_type {
            JoinType::Inner => Some(sides.joined("JOIN", [false, false])),
            JoinType::Left => Some(sides.joined("LEFT JOIN", [false, true])),
            JoinType::Right => Some(sides.joined("RIGHT JOIN", [true, false])),
            // PostgreSQL has a full join only on an equality.
            JoinType::Full if sides.features.has_full_joins && !sides.keys.is_empty() => {
                Some(sides.joined("FULL JOIN", [true, true]))
            }
            JoinType::LeftAnti if join.null_aware => sides.not_in(),
            JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark if !join.null_aware => {
                sides.tested(join_type)
            }
            _ => None,
        }
    }

    fn sides(&self, join: &Join) -> Option<Sides> {
        let (left, right) = (self.translate(&join.left)?, self.translate(&join.right)?);
        if !Arc::ptr_eq(&left.query.source, &right.query.source) {
            return None;
        }
        let features = left.query.dialect.expressions()?.features();
        let (left, right) = (self.derive(left)?, self.derive(right)?);
        let left_terms = self.terms(&left, join.left.schema());
        let right_terms = self.terms(&right, join.right.schema());
        let (mut keys, mut conditions) = (Vec::new(), Vec::new());
        for (left_key, right_key) in &join.on {
            let pair = [left_terms.term(left_key)?, right_terms.term(right_key)?];
            // No engine hashes on a condition under which NULL meets NULL.
            if join.null_equality == NullEquality::NullEqualsNull {
                return None;
            }
            conditions.push(left_terms.abilities().compare(
                &pair[0],
                Comparison::Equal,
                &pair[1],
            )?);
            keys.push(pair);
        }
        if let Some(filter) = &join.filter {
            conditions.push(left_terms.beside(right_terms)?.condition(filter)?);
        }
        Some(Sides { left, right, keys, conditions, features })
    }
}

impl Sides {
    /// Whether the source can do it without comparing every pair of rows, where Concord could.
    fn is_efficient(&self, join_type: JoinType) -> bool {
        // Text is compared in a form that has no index.
        let is_indexed = |relation: &Relation, side: usize| {
            let mut keys = self.keys.iter().map(|pair| &pair[side]);
            relation.is_single_row
                || keys.any(|key| {
                    relation.indexed.contains(&key.sql) && !key.column.ty.kind.is_textual()
                })
        };
        !self.features.joins_need_an_index
            || match join_type {
                JoinType::Inner => is_indexed(&self.left, 0) || is_indexed(&self.right, 1),
                JoinType::Right => is_indexed(&self.left, 0),
                _ => is_indexed(&self.right, 1),
            }
    }

    fn condition(&self) -> String {
        if self.conditions.is_empty() { "1 = 1".into() } else { self.conditions.join(" AND ") }
    }

    /// A condition: the right side has a row that meets `condition`.
    fn exists(&self, condition: &str) -> String {
        format!("EXISTS (SELECT 1 FROM {} WHERE {condition})", self.right.query.from)
    }

    /// The columns of both sides. `is_padded` says of each whether NULLs may stand in for its row.
    fn joined(self, keyword: &str, is_padded: [bool; 2]) -> Relation {
        let condition = self.condition();
        let Self { mut left, mut right, conditions, .. } = self;
        for (side, is_padded) in [&mut left, &mut right].into_iter().zip(is_padded) {
            side.query.outputs.iter_mut().for_each(|output| output.column.nullable |= is_padded);
        }
        let is_cross = conditions.is_empty() && !left.is_single_row && !right.is_single_row;
        let mut query = left.query;
        query.from = format!("{} {keyword} {} ON {condition}", query.from, right.query.from);
        query.outputs.extend(right.query.outputs);
        Relation {
            query,
            indexed: [left.indexed, right.indexed].concat(),
            depth: left.depth.max(right.depth),
            tables: left.tables + right.tables,
            is_single_row: false,
            is_sorted: false,
            is_product: is_cross || left.is_product || right.is_product,
        }
    }

    /// The left side's rows, kept or marked by whether each has a partner.
    fn tested(self, join_type: JoinType) -> Option<Relation> {
        let is_simple = !self.keys.is_empty()
            && self.conditions.len() == self.keys.len()
            && join_type != JoinType::LeftMark;
        if !is_simple && !self.features.has_general_exists {
            return None;
        }
        let exists = self.exists(&self.condition());
        let has_boolean_values = self.features.has_boolean_values;
        let mut left = self.into_left();
        match join_type {
            JoinType::LeftSemi => left.query.filters.push(Condition::new(exists)),
            JoinType::LeftAnti => left.query.filters.push(Condition::new(format!("NOT {exists}"))),
            _ if has_boolean_values => {
                let mark = Operand::new(format!("({exists})"), Kind::Boolean);
                left.query.outputs.push(Output::from_operand(mark));
            }
            _ => return None,
        }
        Some(left)
    }

    /// `NOT IN`, spelled so that an engine can hash it however large the right side is.
    fn not_in(self) -> Option<Relation> {
        let ([[left_key, right_key]], [is_equal]) = (&self.keys[..], &self.conditions[..]) else {
            return None;
        };
        let is_null = |key: &Output| format!("{} IS NULL", key.operand(&*self.left.query.dialect));
        let conditions = [
            format!("NOT {}", self.exists(is_equal)),
            format!("NOT {}", self.exists(&is_null(right_key))),
            format!("NOT ({} AND {})", is_null(left_key), self.exists("1 = 1")),
        ];
        let has_general_exists = self.features.has_general_exists;
        let mut left = self.into_left();
        left.query.filters.extend(conditions.map(Condition::new));
        // The right side stands in it three times.
        left.tables *= 3;
        has_general_exists.then_some(left)
    }

    fn into_left(self) -> Relation {
        let Self { left, right, .. } = self;
        let (depth, tables) = (left.depth.max(right.depth + 1), left.tables + right.tables);
        Relation { depth, tables, is_sorted: false, ..left }
    }
}
