//! The names that the console offers: tables to choose from, and what its editor completes.

use std::collections::BTreeMap;

use axum::extract::Query;
use axum::{Extension, Json};
use concord_checks::{FUNCTIONS, OPTIONS};
use concord_engine::Session;
use concord_federation::names;
use concord_pg_catalog::Relation;
use concord_sql_compat::names::{DATABASE, VIEW_SCHEMA};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::failure::Reply;

const MAX_TABLES: usize = 50;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Search {
    /// Words that a table's name must all hold, in any case.
    search: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Tables {
    /// The 50 best matches.
    tables: Vec<Table>,
    /// How many match.
    total: usize,
    problems: Vec<SourceProblem>,
}

/// A source whose tables could not be listed. Those that it had before may still be among the tables.
#[derive(Serialize, ToSchema)]
pub struct SourceProblem {
    source: String,
    message: String,
}

#[derive(Serialize, ToSchema)]
pub struct Table {
    /// As `source_fqn` and `target_fqn` take it.
    name: String,
    is_view: bool,
    estimated_rows: Option<u64>,
    columns: Vec<String>,
    unique_indexes: Vec<Index>,
}

#[derive(Serialize, ToSchema)]
pub struct Index {
    name: String,
    columns: Vec<String>,
    is_primary: bool,
}

/// Searches the tables and views
#[utoipa::path(get, path = "/reconciliation/tables", tag = "Console", params(Search),
    responses((status = 200, description = "Those that match", body = Tables)))]
pub async fn tables(
    Extension(session): Extension<Session>,
    Query(search): Query<Search>,
) -> Reply<Json<Tables>> {
    let search = search.search.unwrap_or_default().to_lowercase();
    let relations = session.relations().await?;
    let of_sources = relations.iter().filter(|relation| relation.schema != DATABASE);
    let mut found: Vec<_> =
        of_sources.map(|relation| (names::join(&path_of(relation)), relation)).collect();
    found.retain(|(name, _)| {
        let name = name.to_lowercase();
        search.split_whitespace().all(|word| name.contains(word))
    });
    found.sort_by_cached_key(|(name, relation)| {
        let is_exact = [name, &relation.name].iter().any(|own| own.to_lowercase() == search);
        (!is_exact, name.clone())
    });
    let total = found.len();
    let tables = found.into_iter().take(MAX_TABLES).map(|(name, relation)| table(name, relation));
    Ok(Json(Tables { tables: tables.collect(), total, problems: problems(&session) }))
}

fn path_of(relation: &Relation) -> Vec<&str> {
    let mut parts: Vec<_> =
        relation.schema.splitn(2, '.').filter(|_| relation.schema != VIEW_SCHEMA).collect();
    parts.push(&relation.name);
    parts
}

fn table(name: String, relation: &Relation) -> Table {
    let columns: Vec<_> = relation.fields.iter().map(|field| field.name().clone()).collect();
    let indexes = relation.keys.iter().filter(|key| key.is_unique).map(|key| Index {
        name: key.name.clone(),
        columns: key.columns.iter().filter_map(|at| columns.get(*at).cloned()).collect(),
        is_primary: key.is_primary,
    });
    let unique_indexes = indexes.collect();
    let Relation { is_view, estimated_rows, .. } = *relation;
    Table { name, is_view, estimated_rows, columns, unique_indexes }
}

#[derive(Serialize, ToSchema)]
pub struct Catalog {
    /// Those of the sources, the views, and those of the schema `concord`.
    tables: Vec<CatalogTable>,
    /// The `reconcile_*` functions.
    functions: Vec<CatalogFunction>,
    /// What each option of theirs is for, by its name.
    options: BTreeMap<String, String>,
    problems: Vec<SourceProblem>,
}

#[derive(Serialize, ToSchema)]
pub struct CatalogTable {
    /// Its source, its schema unless that is the default, and its name. A view has only a name.
    path: Vec<String>,
    columns: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub struct CatalogFunction {
    name: String,
    help: String,
    options: Vec<String>,
    columns: Vec<String>,
}

/// The names that an editor completes
#[utoipa::path(get, path = "/sql/catalog", tag = "Console",
    responses((status = 200, description = "Tables, functions and options", body = Catalog)))]
pub async fn catalog(Extension(session): Extension<Session>) -> Reply<Json<Catalog>> {
    let relations = session.relations().await?;
    let tables = relations.iter().map(|relation| CatalogTable {
        path: path_of(relation).into_iter().map(Into::into).collect(),
        columns: relation.fields.iter().map(|field| field.name().clone()).collect(),
    });
    let functions = FUNCTIONS.iter().map(|function| {
        let options = OPTIONS.iter().filter(|option| option.accepted_by(function.name));
        CatalogFunction {
            name: function.name.into(),
            help: function.help.into(),
            options: options.map(|option| option.name.into()).collect(),
            columns: function.schema().fields().iter().map(|field| field.name().clone()).collect(),
        }
    });
    Ok(Json(Catalog {
        tables: tables.collect(),
        functions: functions.collect(),
        options: OPTIONS.iter().map(|option| (option.name.into(), option.help.into())).collect(),
        problems: problems(&session),
    }))
}

fn problems(session: &Session) -> Vec<SourceProblem> {
    let failures = session.listing_failures().into_iter();
    failures.map(|(source, error)| SourceProblem { source, message: error.message }).collect()
}
