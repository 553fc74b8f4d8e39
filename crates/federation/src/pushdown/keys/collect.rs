//! The node that passes the rows of a join's side on unchanged, and notes their keys.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_stream::try_stream;
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DFSchemaRef, ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore,
};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, execute_stream,
};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use futures::TryStreamExt;
use futures::future::BoxFuture;

use crate::remote::JoinKeys;

const NAME: &str = "CollectKeys";
/// A side with more keys than this, or with more rows or bytes of keys, is not small.
const MAX_KEYS: usize = 10_000;
const MAX_ROWS: usize = 200_000;
const MAX_KEY_BYTES: usize = 500_000;

/// The node in a logical plan. Its expressions are its join's, so it does not list them again.
#[derive(Debug, Clone)]
pub struct CollectKeys {
    input: Arc<LogicalPlan>,
    keys: Vec<(Expr, Arc<JoinKeys>)>,
}

#[derive(Debug)]
struct CollectKeysPlanner;

#[derive(Debug)]
struct CollectKeysExec {
    input: Arc<dyn ExecutionPlan>,
    keys: Vec<(Arc<dyn PhysicalExpr>, Arc<JoinKeys>)>,
    properties: Arc<PlanProperties>,
}

/// The values of one key so far.
#[derive(Default)]
struct Collected {
    values: HashSet<ScalarValue>,
    rows: usize,
    bytes: usize,
}

/// What plans a [`CollectKeys`].
pub fn planner() -> Arc<dyn ExtensionPlanner + Send + Sync> {
    Arc::new(CollectKeysPlanner)
}

impl CollectKeys {
    pub fn plan(input: Arc<LogicalPlan>, keys: Vec<(Expr, Arc<JoinKeys>)>) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(Self { input, keys }) })
    }

    /// No two nodes fill the same keys, so those tell nodes apart.
    fn identity(&self) -> Option<*const JoinKeys> {
        self.keys.first().map(|(_, keys)| Arc::as_ptr(keys))
    }
}

impl PartialEq for CollectKeys {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for CollectKeys {}

impl PartialOrd for CollectKeys {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.identity().partial_cmp(&other.identity())
    }
}

impl Hash for CollectKeys {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl UserDefinedLogicalNodeCore for CollectKeys {
    fn name(&self) -> &str {
        NAME
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAME)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        let Some(input) = inputs.pop() else { return internal_err!("{NAME} has no input") };
        Ok(Self { input: Arc::new(input), keys: self.keys.clone() })
    }
}

impl ExtensionPlanner for CollectKeysPlanner {
    fn plan_extension<'s: 'a, 'p: 'a, 'n: 'a, 'l: 'a, 'm: 'a, 'i: 'a, 'e: 'a, 'c: 'a, 'a>(
        &'s self,
        planner: &'p dyn PhysicalPlanner,
        node: &'n dyn UserDefinedLogicalNode,
        _: &'l [&'m LogicalPlan],
        inputs: &'i [Arc<dyn ExecutionPlan>],
        session: &'e dyn Session,
        context: &'c PhysicalPlanningContext,
    ) -> BoxFuture<'a, Result<Option<Arc<dyn ExecutionPlan>>>> {
        let plan = |(node, input): (&CollectKeys, &Arc<dyn ExecutionPlan>)| {
            let mut keys = Vec::new();
            for (expr, values) in &node.keys {
                let expr =
                    planner.create_physical_expr(expr, node.input.schema(), session, context)?;
                keys.push((expr, Arc::clone(values)));
            }
            Ok(CollectKeysExec::plan(Arc::clone(input), keys))
        };
        let planned = node.as_any().downcast_ref().zip(inputs.first()).map(plan).transpose();
        Box::pin(std::future::ready(planned))
    }
}

impl CollectKeysExec {
    fn plan(
        input: Arc<dyn ExecutionPlan>,
        keys: Vec<(Arc<dyn PhysicalExpr>, Arc<JoinKeys>)>,
    ) -> Arc<dyn ExecutionPlan> {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(input.schema()),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        ));
        Arc::new(Self { input, keys, properties })
    }
}

impl ExecutionPlan for CollectKeysExec {
    fn name(&self) -> &str {
        NAME
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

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
        let Some(input) = children.pop() else { return internal_err!("{NAME} has no input") };
        Ok(Self::plan(input, self.keys.clone()))
    }

    fn execute(&self, _: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (input, keys) = (Arc::clone(&self.input), self.keys.clone());
        let batches = try_stream! {
            let mut batches = execute_stream(input, task)?;
            let mut all: Vec<_> = keys.iter().map(|_| Some(Collected::default())).collect();
            while let Some(batch) = batches.try_next().await? {
                for (collected, (expr, _)) in all.iter_mut().zip(&keys) {
                    *collected = collected.take().and_then(|so_far| so_far.with(expr, &batch));
                }
                yield batch;
            }
            for (collected, (_, keys)) in all.into_iter().zip(&keys) {
                collected.into_iter().for_each(|collected| keys.publish(collected.values));
            }
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

impl DisplayAs for CollectKeysExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys: Vec<_> = self.keys.iter().map(|(expr, _)| expr.to_string()).collect();
        write!(f, "{NAME}: {}", keys.join(", "))
    }
}

impl Collected {
    /// Adds the keys of a batch. `None` once they are too many, or if they cannot be worked out,
    /// which the join then reports.
    fn with(mut self, key: &Arc<dyn PhysicalExpr>, batch: &RecordBatch) -> Option<Self> {
        let array = key.evaluate(batch).ok()?.into_array(batch.num_rows()).ok()?;
        for row in 0..array.len() {
            let value = ScalarValue::try_from_array(&array, row).ok()?;
            let bytes = value.try_as_str().flatten().map_or(0, str::len);
            if !value.is_null() && self.values.insert(value) {
                self.bytes += bytes;
            }
        }
        self.rows += array.len();
        let is_small =
            self.values.len() <= MAX_KEYS && self.rows <= MAX_ROWS && self.bytes <= MAX_KEY_BYTES;
        is_small.then_some(self)
    }
}
