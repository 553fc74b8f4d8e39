//! A parsed statement: a query, or one of our own commands.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use concord_budget::Reservation;
use concord_checks::{OPTIONS, OptionKind};
use concord_error::{Result, error};
use concord_federation::RunContext;
use concord_sql_compat::{Literal, parameters};
use datafusion::sql::sqlparser::ast;
use futures::future::BoxFuture;

use crate::limits::{MAX_STATEMENT_BYTES, statement_too_long};
use crate::outcome::Outcome;
use crate::session::Session;
use crate::syntax::{CopyFormat, Words, parse_copy, parse_query, split_statements, tokenize};

/// What a token takes in a syntax tree, on average.
const TREE_BYTES_PER_TOKEN: usize = 256;

/// One statement, with its text. It can be run many times, in any session.
#[derive(Clone)]
pub struct Statement {
    text: Arc<str>,
    parameter_count: usize,
    pub(crate) kind: Kind,
    /// The memory of its text and its tree, roughly.
    bytes: usize,
    /// Counts those bytes against the memory limit, for a statement that a client sent.
    pub(crate) memory: Option<Arc<Reservation>>,
}

/// What a statement does.
#[derive(Clone)]
pub(crate) enum Kind {
    /// A query, or `EXPLAIN` of one.
    Query(Arc<ast::Statement>),
    Copy(Arc<ast::Statement>, CopyFormat),
    Declare(Declare, Arc<ast::Statement>),
    /// `DEALLOCATE` of one prepared statement or of all. They belong to the protocol, not to the
    /// session.
    Deallocate(Option<String>),
    Command(Arc<dyn AnyCommand>),
}

impl Kind {
    pub fn command(command: impl Command + 'static) -> Self {
        Self::Command(Arc::new(command))
    }

    pub fn query(sql: &str) -> Result<Self> {
        Ok(Self::Query(Arc::new(parse_query(sql)?)))
    }

    /// The syntax tree of the query that the statement runs, if any.
    pub fn tree(&self) -> Option<&ast::Statement> {
        match self {
            Self::Query(tree) | Self::Copy(tree, _) | Self::Declare(_, tree) => Some(tree),
            Self::Deallocate(_) | Self::Command(_) => None,
        }
    }
}

/// The cursor that `DECLARE` opens.
#[derive(Clone)]
pub(crate) struct Declare {
    pub name: String,
    pub with_hold: bool,
}

/// One of our own statements, such as `CREATE SOURCE`, ready to run.
pub(crate) trait Command: Send + Sync {
    /// Whether only an admin may run it.
    fn needs_admin(&self) -> bool {
        true
    }

    /// Whether it can run on a draft: it changes nothing but the definitions of saved objects.
    fn fits_draft(&self) -> bool {
        false
    }

    /// Whether it has a row in `concord.activity` while it runs.
    fn is_listed(&self) -> bool {
        true
    }

    /// The columns of the rows that [`Self::run`] gives, if it gives any.
    fn schema(&self, _session: &Session) -> Option<SchemaRef> {
        None
    }

    fn run(
        &self,
        session: &Session,
        run: &Arc<RunContext>,
    ) -> impl Future<Output = Result<Outcome>> + Send
    where
        Self: Sized;
}

/// A command behind a pointer.
pub(crate) trait AnyCommand: Command {
    fn start<'a>(
        &'a self,
        session: &'a Session,
        run: &'a Arc<RunContext>,
    ) -> BoxFuture<'a, Result<Outcome>>;
}

impl<T: Command> AnyCommand for T {
    fn start<'a>(
        &'a self,
        session: &'a Session,
        run: &'a Arc<RunContext>,
    ) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(self.run(session, run))
    }
}

/// Parses a command, or gives `None` and reads nothing when the first words are not a command's.
pub(crate) type CommandParser = fn(&mut Words) -> Result<Option<Kind>>;

impl Statement {
    /// Parses each statement of a script. Any that does not parse fails the whole.
    pub(crate) fn parse_script(sql: &str, commands: CommandParser) -> Result<Vec<Self>> {
        let tokens = tokenize(sql)?;
        split_statements(&tokens)
            .map(|tokens| Self::parse(Words::new(sql, tokens), tokens.len(), commands))
            .collect()
    }

    /// Parses a script that may hold queries, but no commands.
    pub(crate) fn parse_queries(sql: &str) -> Result<Vec<Self>> {
        Self::parse_script(sql, |_| Ok(None))
    }

    fn parse(mut words: Words, token_count: usize, commands: CommandParser) -> Result<Self> {
        let text = words.remaining_text();
        if text.len() > MAX_STATEMENT_BYTES {
            return Err(statement_too_long());
        }
        let kind = match commands(&mut words)? {
            Some(kind) => kind,
            None if words.take("COPY") => {
                let (query, format) = parse_copy(&mut words)?;
                Kind::Copy(Arc::new(query), format)
            }
            None => Kind::Query(Arc::new(words.query()?)),
        };
        words.end()?;
        let parameter_count = kind.tree().map_or(Ok(0), parameters::count)?;
        let bytes = 2 * text.len() + TREE_BYTES_PER_TOKEN * token_count;
        Ok(Self { text: text.into(), parameter_count, kind, bytes, memory: None })
    }

    /// The statement as it was written. It may hold secrets: see [`Self::printable_text`].
    pub fn text(&self) -> &str {
        &self.text
    }

    /// A query's text, or the words of any other statement up to its first string.
    pub fn printable_text(&self) -> &str {
        match self.kind {
            Kind::Command(_) => self.text.split(['\'', '$']).next().unwrap_or_default().trim_end(),
            _ => &self.text,
        }
    }

    /// The memory that it takes, roughly.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The highest `$n` that is not bound yet.
    pub fn parameter_count(&self) -> usize {
        self.parameter_count
    }

    /// The statement with values in the places of `$1`, `$2` and so on. The copy counts against
    /// the memory limit of `session`.
    pub fn bind(&self, values: &[Literal], session: &Session) -> Result<Self> {
        if values.len() < self.parameter_count {
            let (given, wanted) = (values.len(), self.parameter_count);
            return Err(error!(
                InvalidArgument,
                "statement takes {wanted} parameters, not {given}"
            ));
        }
        let mut bound = Self { parameter_count: 0, ..self.clone() };
        if self.parameter_count > 0
            && let Kind::Query(tree) | Kind::Copy(tree, _) | Kind::Declare(_, tree) =
                &mut bound.kind
        {
            bound.bytes += parameters::bound_bytes(&**tree, values);
            bound.memory = Some(Arc::new(session.reserve(bound.bytes)?));
            parameters::bind(Arc::make_mut(tree), values, takes_list);
        }
        Ok(bound)
    }

    /// How to write the rows, when this is `COPY … TO STDOUT`.
    pub fn copy_format(&self) -> Option<&CopyFormat> {
        if let Kind::Copy(_, format) = &self.kind { Some(format) } else { None }
    }

    /// Whether this is a `DEALLOCATE` that covers the prepared statement of this name.
    pub fn deallocates(&self, prepared: &str) -> bool {
        matches!(&self.kind, Kind::Deallocate(name) if name.as_ref().is_none_or(|name| name == prepared))
    }

    /// Whether this only reads, so that no later statement depends on it.
    pub fn is_query(&self) -> bool {
        matches!(self.kind, Kind::Query(_) | Kind::Copy(..))
    }
}

impl std::fmt::Debug for Statement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.printable_text())
    }
}

/// Whether an option of the check functions takes a list.
fn takes_list(name: &str) -> bool {
    OPTIONS.iter().any(|option| {
        option.name.eq_ignore_ascii_case(name)
            && matches!(option.kind, OptionKind::Names | OptionKind::FlagOrNames | OptionKind::List)
    })
}
