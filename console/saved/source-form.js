// The dialogs that make and edit a source or a view.

import { identifier } from "../client/sql.js";
import { SelectField, TextField } from "../ui/fields.js";
import { html } from "../ui/view.js";
import { Button } from "../ui/widgets.js";
import { NameField, SaveDialog, SecretField, bound, useForm } from "./dialogs.js";
import { asTyped, defineByUrl, embedded, filledIn, namesSecret, withSecrets } from "./statements.js";
import { NO_URL, joinUrl, splitUrl } from "./urls.js";

/**
 * @typedef {object} Kind
 * @property {string} label
 * @property {string} [port] With it, the form has a field for each part of the URL, whose scheme is the kind's key.
 * @property {string} [example] Without, it asks for a URL like this one.
 */

/** @type {Record<string, Kind>} */
export const SOURCE_KINDS = {
  postgres: { label: "PostgreSQL", port: "5432" },
  mysql: { label: "MySQL or MariaDB", port: "3306" },
  sqlserver: { label: "SQL Server", port: "1433" },
  oracle: { label: "Oracle", port: "1521" },
  mongodb: { label: "MongoDB", port: "27017" },
  clickhouse: { label: "ClickHouse", port: "8443" },
  trino: { label: "Trino", example: "trino://user:password@host/catalog/schema" },
  snowflake: { label: "Snowflake", example: "snowflake://user:password@account/database?warehouse=name" },
  databricks: {
    label: "Databricks",
    example: "databricks://token:secret@host/catalog?http_path=/sql/1.0/warehouses/id",
  },
  kafka: { label: "Kafka", example: "kafka://host:9092" },
  sqlite: { label: "SQLite", example: "sqlite:///absolute/path.db" },
  files: { label: "Files in a folder or a bucket", example: "/data/exports, s3://bucket/prefix, gs://… or az://…" },
  url: { label: "Any URL or connection string", example: "postgres://user:password@host:5432/database" },
};

/** @type {Record<string, [label: string, placeholder: string, help: string]>} The options that have a field. */
const LIMITS = {
  max_connections: ["Connections", "4", "The most that Concord opens at one time"],
  timeout: ["Timeout", "60 minutes", "After this, a query is cancelled on the source"],
  max_load: ["Load", "100%", "The share of the time for which its connections may be busy"],
  time_zone: ["Time zone", "UTC", "The zone of its timestamps that have none"],
};
const EGRESS = [
  ["", "Values"],
  ["hashes", "Only counts and hashes"],
];
const SECRET_HELP = "${env:NAME} or ${file:PATH} keeps it out of Concord's store.";

/** @param {FormProps & {source?: SavedSource, kind?: string}} props */
export function SourceDialog({ objects, source, kind: firstKind = "postgres", ...dialog }) {
  const form = useForm(valuesOf(source, firstKind));
  const { values, change } = form;
  const { name, kind, parts, limits, others } = values;
  const { port, example } = SOURCE_KINDS[kind];
  const changeParts = (/** @type {object} */ changes) => change({ parts: { ...parts, ...changes } });
  const changeLimits = (/** @type {Settings} */ changes) => change({ limits: { ...limits, ...changes } });
  const urlOf = (/** @type {Reveal} */ reveal) =>
    port ? joinUrl({ ...parts, scheme: kind }, reveal) : withSecrets(values.url.trim(), reveal);
  const options = { ...filledIn(limits), ...Object.fromEntries(others) };
  const statements = (/** @type {Reveal} */ reveal) => [
    defineByUrl("SOURCE", { name, url: urlOf(reveal), options }, source, reveal),
  ];
  // What has been typed goes on to the other way of writing it, if it fits there.
  const chooseKind = (/** @type {string} */ chosen) =>
    change({
      kind: chosen,
      url: port && parts.host && !parts.password.replaceAll("*", "") ? urlOf(asTyped) : values.url,
      parts: (!port && splitUrl(values.url)) || parts,
    });

  const part = (/** @type {keyof typeof parts} */ field) => bound(parts, changeParts, field);
  const server = html`
    <${TextField} label="Host" required placeholder="db.example.com" ...${part("host")} />
    <${TextField} label="Port" inputmode="numeric" pattern="[0-9]*" placeholder=${port} ...${part("port")} />
    <${TextField} label=${kind === "oracle" ? "Service" : "Database"} ...${part("path")} />
    <${TextField} label="Parameters" placeholder="name=value&name=value" ...${part("query")} />
    <${TextField} label="User" help="One that can only read is enough." ...${part("user")} />
    <${SecretField} label="Password" help=${SECRET_HELP} ...${part("password")} />
  `;
  const urlHelp = values.url.includes("***")
    ? "Each *** stands for the secret that is saved."
    : `For a secret: ${SECRET_HELP}`;
  const whole = html`<div class="whole-row">
    <${TextField} label="URL" class="name" required placeholder=${example} help=${urlHelp} ...${bound(values, change, "url")} />
  </div>`;
  const limit = (/** @type {[string, string[]]} */ [option, [label, placeholder, help]]) =>
    html`<${TextField} label=${label} placeholder=${placeholder} help=${help} ...${bound(limits, changeLimits, option)} />`;
  const kinds = Object.entries(SOURCE_KINDS).map(([key, { label }]) => [key, label]);
  const trial = { label: "Test", statement: `TEST SOURCE ${identifier(name)}` };
  return html`<${SaveDialog} kind="source" name=${name} isNew=${!source} form=${form} statements=${statements} trial=${trial} ...${dialog}>
    <div class="fields">
      ${!source && html`<${NameField} taken=${objects.sources} help="Its tables are then ${name || "name"}.table" ...${bound(values, change, "name")} />`}
      <${SelectField} label="Kind" choices=${kinds} value=${kind} onValue=${chooseKind} />
    </div>
    <div class="fields">${port ? server : whole}</div>
    <details>
      <summary>Limits and options<span class="name muted">${Object.keys(options).join(", ")}</span></summary>
      <div class="fields">
        ${Object.entries(LIMITS).map(limit)}
        <${SelectField} label="What may leave it" choices=${EGRESS} ...${bound(limits, changeLimits, "egress")} />
      </div>
      <${OtherOptions} ...${bound(values, change, "others")} />
    </details>
  <//>`;
}

/**
 * @param {SavedSource | undefined} source
 * @param {string} firstKind
 */
function valuesOf(source, firstKind) {
  const parts = source && splitUrl(source.url);
  const hasFields = parts && SOURCE_KINDS[parts.scheme]?.port;
  const savedKind = hasFields ? parts.scheme : source && SOURCE_KINDS[source.engine]?.example ? source.engine : "url";
  const options = Object.entries(source?.options ?? {});
  const hasField = (/** @type {string[]} */ [name]) => name === "egress" || Object.hasOwn(LIMITS, name);
  return {
    name: source?.name ?? "",
    kind: source ? savedKind : firstKind,
    url: source?.url ?? "",
    parts: parts ?? NO_URL,
    limits: Object.fromEntries(options.filter(hasField)),
    others: options.filter((option) => !hasField(option)),
  };
}

/**
 * The options that only some kinds of source have, as names and values.
 * @param {{value: [string, string][], onValue: (options: [string, string][]) => void}} props
 */
function OtherOptions({ value: options, onValue }) {
  const row = (/** @type {[string, string]} */ [name, value], /** @type {number} */ at) => {
    const set = (/** @type {[string, string]} */ option) => onValue(options.with(at, option));
    const ofValue = {
      label: `Value of ${name || "the option"}`,
      value,
      onValue: (/** @type {string} */ text) => set([name, text]),
    };
    return html`<div class="filter-row">
      <${TextField} label="Option" required value=${name} onValue=${(/** @type {string} */ text) => set([text.trim(), value])} />
      <${namesSecret(name) ? SecretField : TextField} ...${ofValue} />
      <${Button} aria-label="Remove option ${name}" onClick=${() => onValue(options.toSpliced(at, 1))}>Remove<//>
    </div>`;
  };
  return html`
    ${options.map(row)}
    <${Button} class="small" onClick=${() => onValue([...options, ["", ""]])}>Add another option<//>
  `;
}

/** @param {FormProps & {view?: SavedView}} props */
export function ViewDialog({ objects, view, ...dialog }) {
  const form = useForm({ name: view?.name ?? "", query: view?.definition ?? "" });
  const { values, change } = form;
  const columns = view?.column_names.length ? ` (${view.column_names.map(identifier).join(", ")})` : "";
  const statements = () => [
    `CREATE ${view ? "OR REPLACE " : ""}VIEW ${identifier(values.name)}${columns} AS\n${embedded(values.query)}`,
  ];
  return html`<${SaveDialog} kind="view" name=${values.name} isNew=${!view} form=${form} statements=${statements} ...${dialog}>
    ${!view && html`<${NameField} taken=${objects.views} ...${bound(values, change, "name")} />`}
    <${TextField} label="Query" class="name" rows=${6} required help="A view can be either side of a check." ...${bound(values, change, "query")} />
  <//>`;
}
