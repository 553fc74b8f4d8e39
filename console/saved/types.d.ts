// The reply of GET /objects, and what the pages of saved objects hand to their parts.

type Settings = Record<string, string>;

interface Objects {
  sources: SavedSource[];
  views: SavedView[];
  pairs: SavedPair[];
  monitors: SavedMonitor[];
  alerts: SavedAlert[];
  channels: SavedChannel[];
  users: SavedUser[];
}

interface SavedSource {
  name: string;
  engine: string;
  url: string;
  options: Settings;
}

interface SavedView {
  name: string;
  definition: string;
  column_names: string[];
}

interface LastRun {
  run_id: number;
  started_at: string;
  status: Status;
  differences: number | null;
  summary: string | null;
}

interface SavedPair {
  name: string;
  source_table: string;
  target_table: string;
  enabled: boolean;
  description: string | null;
  options: Record<string, string[]>;
  last_run: LastRun | null;
}

interface MonitorCheck {
  name: string;
  query: string;
}

interface SavedMonitor {
  name: string;
  state: string;
  schedule: string;
  options: Settings;
  checks: MonitorCheck[];
  next_run_at: string | null;
  last_run: LastRun | null;
  tables: Record<string, number>;
  active_run_id: number | null;
  overdue: boolean;
  checks_nothing: boolean;
  problems: string[];
  sources: string[];
}

interface SavedAlert {
  name: string;
  monitor: string;
  condition: string;
  channels: string[];
  options: Settings;
  enabled: boolean;
  firing: boolean;
  last_alert_at: string | null;
  held_back: number;
  delivery_error: string | null;
}

interface SavedChannel {
  name: string;
  url: string | null;
  options: Settings;
  delivery_error: string | null;
}

interface SavedUser {
  name: string;
  role: string;
}

/** What every dialog on a saved object is given. */
interface FormProps {
  /** As they were when the dialog opened. */
  objects: Objects;
  onClose: () => void;
  /** Is given what there is to tell the user. */
  onSaved: (news: string[]) => void;
}

/** What a page of saved objects offers to its parts. */
interface Desk {
  objects: Objects;
  isAdmin: boolean;
  /** Opens a dialog, which gets `FormProps` and these. */
  open: (dialog: (props: any) => View, props?: object) => void;
  /** Does a piece of work, and shows its error or the notices that it gives at the top of the page. */
  act: (work: () => Promise<string[] | void>) => void;
}

/** Writes a secret into a statement: as it is to run it, and as dots to show it. */
type Reveal = (secret: string) => string;
