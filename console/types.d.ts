// The replies of the API, as far as the console reads them. /openapi.json describes them in full.

type Status = "queued" | "running" | "pass" | "fail" | "error" | "skipped";
type Child = Node | string | number | null | undefined | false | Child[];
/** What a component draws. */
type View = import("preact").ComponentChildren;
type OptionValue = string | number | boolean | string[];
type Options = Record<string, OptionValue | undefined>;
/** A row of plain SQL: each value is text. */
type SqlRow = Record<string, string | null>;
/** A row of a verdict function, without its NULLs. */
type Row = Record<string, string | number | boolean | null | undefined>;

interface Overview {
  total: number;
  consistent: number;
  inconsistent: number;
  errors: number;
  unreconciled: number;
}

interface RunSummary {
  run_id: number;
  status: Status;
  mode: string;
  monitor: string | null;
  user: string | null;
  started_at: string;
  duration_ms: number | null;
  summary: string | null;
  tables: string[];
  differences: number | null;
  source_rows: number | null;
  target_rows: number | null;
  overview: Overview;
}

interface Run extends RunSummary {
  progress: { stage: string; steps_done: number; steps_total: number; bytes_received: number } | null;
  missing: number | null;
  extra: number | null;
  changed: number | null;
  request: Options | null;
  sql: string[];
  results: Row[];
  schema: Row[];
  profile: Row[];
  findings: Finding[];
  columns: { column_name: string; changed: number }[];
  bucket_map: BucketMap | null;
  identical: boolean;
  whole_rows: { position: number; values: (string | null)[] }[];
  diffs: Difference[];
  truncated: boolean;
}

interface Finding {
  source_table: string;
  kind: string;
  column_name: string | null;
  cause: string | null;
  row_count: number;
  summary: string;
  example: string;
  hint: string | null;
}

interface BucketMap {
  range_column: string | null;
  spans: BucketSpan[];
}

interface BucketSpan {
  first_bucket: number;
  last_bucket: number;
  key_from: string | null;
  key_to: string | null;
  source_rows: number;
  target_rows: number;
  missing: number;
  extra: number;
  changed: number;
}

interface Difference {
  kind: string | null;
  row_key: string | null;
  column_name: string | null;
  source_value: string | null;
  target_value: string | null;
  cause: string | null;
  source_table?: string;
}

/** Which of the differing rows to show. */
interface RowFilter {
  table?: string;
  kind?: string;
  column?: string;
  cause?: string;
  text?: string;
  span?: BucketSpan;
}

interface Table {
  name: string;
  is_view: boolean;
  estimated_rows: number | null;
  columns: string[];
  unique_indexes: { name: string; columns: string[]; is_primary: boolean }[];
}

interface Caller {
  user: string | null;
  role: string | null;
  logins: boolean;
  version: string;
}

/** An option of a run, as the OpenAPI document describes it. */
interface OptionSchema {
  type: string[];
  description: string;
  enum?: (string | null)[];
  minimum?: number;
  maximum?: number;
  "x-modes"?: string[];
}

/** What the forms hold. It lasts from tab to tab. */
interface Draft {
  source: string;
  target: string;
  options: Options;
}

/** What a page is given. `signal` aborts when the user leaves it. */
interface Visit {
  path: string[];
  query: URLSearchParams;
  caller: Caller;
  signal: AbortSignal;
}

/** What the component of a page is given. `path` is the steps of the address after the console's home. */
interface PageProps {
  path: string[];
  caller: Caller;
}

/** A link in the bar, and the page of the addresses whose first step is one of `paths`. */
interface Route {
  title: string;
  paths: string[];
  page?: (props: PageProps) => View;
  isForAdmins?: boolean;
}

interface TableColumn<Item> {
  title: View;
  cell: (item: Item) => View;
  class?: string;
}
