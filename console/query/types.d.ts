// The replies that the SQL page reads.

interface Catalog {
  tables: { path: string[]; columns: string[] }[];
  functions: { name: string; help: string; options: string[]; columns: string[] }[];
  options: Record<string, string>;
  problems: { source: string; message: string }[];
}

interface StatementResult {
  statement: string;
  tag: string | null;
  columns: string[];
  numeric: boolean[];
  rows: (string | null)[][];
  truncated: boolean;
  notices: string[];
  is_query: boolean;
  duration_ms: number;
}

interface ScriptResult {
  results: StatementResult[];
  error: { message: string; detail: string | null; hint: string | null } | null;
  statements: number;
}
