// The replies of the API, as far as the console reads them. /openapi.json describes them in full.

type Status = "queued" | "running" | "pass" | "fail" | "error" | "skipped";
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
  columns: { column_name: string; changed: number; expression?: string | null }[];
  cutover?: { safe: boolean; position: string | null; summary: string } | null;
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
  hint_options?: Record<string, string>;
  by_nearest_row?: boolean;
  segment?: string | null;
  segment_rows?: number | null;
  net_difference?: string | null;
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
  row_values: string | null;
  source_table?: string;
  target_table?: string;
}

/** Which of the differing rows to show. The empty text stands for any. */
type RowFilter = {
  table: string;
  kind: string;
  column: string;
  cause: string;
  text: string;
  /** The first bucket of a span of the map. */
  bucket: string;
};

/** What a result can do besides being read. The offline report has less of it than the console. */
interface ResultControls {
  filter: RowFilter;
  onFilter: (changes: Partial<RowFilter>) => void;
  /** The buttons under the verdict. */
  actions?: View;
  download: View;
  /** The address of the result for one pair of tables. */
  tableAddress?: (source: string, target: string, filter?: Partial<RowFilter>) => string;
  applyHint?: (finding: Finding) => void;
  signOff?: (differences: Difference[]) => void;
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

type OptionSchemas = Record<string, OptionSchema>;

/** What the form holds. */
interface Draft {
  source: string;
  target: string;
  options: Options;
  /** It came in a link, and the user has yet to look at it. */
  isFromLink?: boolean;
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
  page: (props: PageProps) => View;
  isForAdmins?: boolean;
  /** It has no link, and the link with this path stands for it. */
  under?: string;
}

interface TableColumn<Item> {
  title: View;
  /** What stands before each cell on a phone, if not the title. */
  label?: string;
  cell: (item: Item) => View;
  class?: string;
}
