//! Replaces the largest sub-plans that a source can run with remote queries: projections, filters,
//! limits and aggregates over one table. Whatever `terms` does not allow runs locally.

mod functions;
mod terms;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use concord_udfs::to_datafusion;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, FetchType, Filter, LogicalPlan, SkipType, TableScan};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};

use self::terms::Terms;
use crate::adapter::OpenTable;
use crate::remote::RemoteTable;
use crate::{Condition, Planning, RemoteQuery, RunContext, Source};

/// Runs the rule on the optimized plan, then plans as usual.
#[derive(Debug, Default)]
pub struct PushdownPlanner;

impl QueryPlanner for PushdownPlanner {
    fn create_physical_plan<'planner: 'a, 'plan: 'a, 'session: 'a, 'a>(
        &'planner self,
        plan: &'plan LogicalPlan,
        session: &'session dyn Session,
    ) -> Planning<'a> {
        push_down(plan, session)
    }
}

fn push_down<'a>(plan: &'a LogicalPlan, session: &'a dyn Session) -> Planning<'a> {
    Box::pin(async move {
        if matches!(plan, LogicalPlan::Explain(_) | LogicalPlan::Analyze(_)) {
            RunContext::of(session.config()).explaining.store(true, Ordering::Relaxed);
        }
        let mut rule = Rule::default();
        for source in if calls_our_functions(plan)? { Source::all_in(plan) } else { Vec::new() } {
            if source.hashing_problem().await.map_err(to_datafusion)?.is_none() {
                rule.may_hash.insert(source.name().to_owned());
            }
        }
        let pushed = plan.clone().transform_down_with_subqueries(|node| rule.rewrite(node))?.data;
        DefaultPhysicalPlanner::default().create_physical_plan(&pushed, session).await
    })
}

/// A plan as one source's rows, if it only picks rows and columns of them.
pub(crate) fn as_remote(plan: &LogicalPlan) -> Option<RemoteQuery> {
    let mut query = Rule::default().translate(plan)?;
    for (output, field) in query.outputs.iter_mut().zip(plan.schema().fields()) {
        output.column.name.clone_from(field.name());
    }
    (query.grouped.is_none() && query.limit.is_none()).then_some(query)
}

impl Source {
    /// The sources that a plan scans.
    pub fn all_in(plan: &LogicalPlan) -> Vec<Arc<Self>> {
        let mut sources = Vec::new();
        let _ = plan.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node {
                sources.extend(scanned(scan).map(|query| query.source));
                let provider = source_as_provider(&scan.source).ok();
                let table = provider.as_deref().and_then(OpenTable::behind);
                sources.extend(table.map(|table| Arc::clone(&table.source)));
            }
            Ok(TreeNodeRecursion::Continue)
        });
        sources
    }
}

fn scanned(scan: &TableScan) -> Option<RemoteQuery> {
    let provider = source_as_provider(&scan.source).ok()?;
    let table = (&*provider as &dyn std::any::Any).downcast_ref::<RemoteTable>()?;
    Some(table.query.narrowed(scan.projection.as_ref(), scan.fetch))
}

fn calls_our_functions(plan: &LogicalPlan) -> Result<bool> {
    let is_ours = |expr: &Expr| match expr {
        Expr::ScalarFunction(call) => Ok(call.name().starts_with("recon_")),
        Expr::AggregateFunction(call) => Ok(call.func.name().starts_with("recon_")),
        _ => Ok(false),
    };
    let stop_at = |found| if found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue };
    let walk = plan
        .apply_with_subqueries(|node| node.apply_expressions(|e| e.exists(is_ours).map(stop_at)))?;
    Ok(walk == TreeNodeRecursion::Stop)
}

#[derive(Default)]
struct Rule {
    /// The sources that passed the self-test.
    may_hash: HashSet<String>,
}

impl Rule {
    fn rewrite(&self, plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        if let Some(query) = self.translate(&plan) {
            return Ok(Transformed::new(scan_of(query, &plan), true, TreeNodeRecursion::Jump));
        }
        // Part of a filter is better than none.
        if let LogicalPlan::Filter(filter) = &plan
            && let Some((mut query, terms)) = self.over(&filter.input)
        {
            let mut local = Vec::new();
            for part in split_conjunction(&filter.predicate) {
                match terms.condition(part) {
                    Some(sql) => query.filters.push(Condition::new(sql)),
                    None => local.push(part.clone()),
                }
            }
            if let Some(local) = conjunction(local) {
                let filter = Filter::try_new(local, Arc::new(scan_of(query, &filter.input)))?;
                return Ok(Transformed::yes(LogicalPlan::Filter(filter)));
            }
        }
        Ok(Transformed::no(plan))
    }

    fn translate(&self, plan: &LogicalPlan) -> Option<RemoteQuery> {
        match plan {
            LogicalPlan::TableScan(scan) if scan.filters.is_empty() => scanned(scan),
            LogicalPlan::SubqueryAlias(alias) => self.translate(&alias.input),
            LogicalPlan::Projection(projection) => {
                let (query, terms) = self.over(&projection.input)?;
                let outputs = projection.expr.iter().map(|expr| terms.output(expr));
                Some(RemoteQuery { outputs: outputs.collect::<Option<_>>()?, ..query })
            }
            LogicalPlan::Filter(filter) => {
                let (mut query, terms) = self.over(&filter.input)?;
                query.filters.push(Condition::new(terms.condition(&filter.predicate)?));
                Some(query)
            }
            LogicalPlan::Aggregate(aggregate) => {
                let (query, terms) = self.over(&aggregate.input)?;
                let groups = aggregate.group_expr.iter().map(|expr| terms.group(expr));
                let outputs =
                    groups.chain(aggregate.aggr_expr.iter().map(|expr| terms.aggregate(expr)));
                let grouped = Some(aggregate.group_expr.len());
                Some(RemoteQuery { outputs: outputs.collect::<Option<_>>()?, grouped, ..query })
            }
            LogicalPlan::Limit(limit) => {
                match (limit.get_skip_type().ok()?, limit.get_fetch_type().ok()?) {
                    (SkipType::Literal(0), FetchType::Literal(fetch)) => {
                        Some(self.translate(&limit.input)?.narrowed(None, fetch))
                    }
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// The query for an input that more can still be added to, and its columns as terms.
    fn over(&self, input: &LogicalPlan) -> Option<(RemoteQuery, Terms)> {
        let query = self.translate(input).filter(|q| q.grouped.is_none() && q.limit.is_none())?;
        let terms = Terms {
            schema: Arc::clone(input.schema()),
            inputs: query.outputs.clone(),
            dialect: Arc::clone(&query.dialect),
            may_hash: self.may_hash.contains(query.source.name()),
        };
        Some((query, terms))
    }
}

/// A scan with just the columns of the plan that it replaces.
fn scan_of(query: RemoteQuery, replaced: &LogicalPlan) -> LogicalPlan {
    let table_name =
        datafusion::common::TableReference::bare(crate::scan_name(query.source.name()));
    let table = RemoteTable { query, schema: Arc::clone(replaced.schema().inner()) };
    LogicalPlan::TableScan(TableScan {
        table_name,
        source: provider_as_source(Arc::new(table)),
        projection: None,
        projected_schema: Arc::clone(replaced.schema()),
        filters: Vec::new(),
        fetch: None,
        statistics_requests: Default::default(),
    })
}
