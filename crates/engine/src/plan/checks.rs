//! What the checks see of the saved objects.

use std::sync::Arc;

use concord_checks::{Pair, Resolver};
use concord_error::{Result, error};
use concord_federation::cluster::Cluster;
use concord_federation::{RunContext, Sources, names};
use concord_sql_compat::parameters;
use concord_store::Store;
use datafusion::logical_expr::LogicalPlan;
use futures::future::BoxFuture;

use super::Planner;
use crate::dependencies;
use crate::saved::SavedPair;
use crate::syntax::parse_side;

impl Resolver for Planner {
    fn sources(&self) -> &Sources {
        &self.session.engine.sources
    }

    fn view<'a>(
        &'a self,
        name: &'a str,
        run: &'a Arc<RunContext>,
    ) -> BoxFuture<'a, Result<Option<LogicalPlan>>> {
        Box::pin(async move {
            let known = self.session.view_names(self.scope());
            let Some(found) = names::find(name, known.iter().map(String::as_str), "view")? else {
                return Ok(None);
            };
            let name = &known[found];
            let Some(view) = self.session.view(name, self.scope())? else { return Ok(None) };
            let planner = Self { run: run.clone(), ..self.clone() };
            planner.plan_view(name, &view).await.map(Some)
        })
    }

    fn query<'a>(
        &'a self,
        sql: &'a str,
        run: &'a Arc<RunContext>,
    ) -> BoxFuture<'a, Result<(String, LogicalPlan)>> {
        Box::pin(async move {
            let (label, query) = parse_side(sql)?;
            if parameters::count(&query)? > 0 {
                return Err(error!(Syntax, "a query that is a side cannot have parameters"));
            }
            let planner = Self { run: run.clone(), ..self.clone() };
            Ok((label, planner.plan_table(query, &[], "the query").await?))
        })
    }

    fn view_definitions(&self, name: &str) -> Vec<String> {
        dependencies::view_definitions(&self.session.engine, name)
    }

    fn cluster(&self) -> Option<&dyn Cluster> {
        self.session.engine.cluster.as_deref()
    }

    fn store(&self) -> Arc<Store> {
        self.session.engine.store.clone()
    }

    fn pairs(&self) -> Vec<Pair> {
        // They were read once when the engine opened, so they can be read now.
        let saved = self.session.engine.store.list::<SavedPair>().unwrap_or_default();
        let temporary = self.session.state().temporary_pairs.clone();
        saved.into_iter().map(|(_, SavedPair(pair))| pair).chain(temporary).collect()
    }
}
