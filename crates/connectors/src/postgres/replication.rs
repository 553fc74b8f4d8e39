//! Reads the state of standbys and subscriptions, from views and functions that every login may use.

use concord_dialects::quote_with;
use concord_error::Result;

use super::constraints::oid;
use crate::batch::records;
use crate::replication::{Feed, Link, LinkState, LogPosition, RunningServer, Upstream};
use crate::{Connection, TableEntry};

/// The system, the database and the server, as [`Upstream::Primary`] has them.
const IDENTITY: &str = "(SELECT system_identifier::text FROM pg_control_system()),
    current_database()::text, pg_postmaster_start_time()::text";

/// The written and the flushed end of the log. A standby has what it has replayed.
const LOG_ENDS: &str = "
    (CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_insert_lsn() END - '0/0')::text,
    (CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END - '0/0')::text";

fn position(number: &str) -> Option<LogPosition> {
    number.parse().ok().map(LogPosition::Wal)
}

fn names(json: &str) -> Vec<String> {
    serde_json::from_str(json).unwrap_or_default()
}

pub async fn running_server(session: &mut dyn Connection) -> Result<Option<RunningServer>> {
    let sql = "SELECT concat_ws(' ', system_identifier, current_database(), started), floor(started)::int8::text
         FROM pg_control_system(), date_part('epoch', pg_postmaster_start_time()) started";
    let found = records::<2>(session.query(sql)).await?.pop();
    Ok(found.and_then(|[name, started]| {
        Some(RunningServer { name, started_at: started.parse().ok()? })
    }))
}

/// The server's own link if it is a standby, and else the database's subscriptions. No subscription
/// can write to a materialized view, which each side refreshes for itself.
pub async fn links(session: &mut dyn Connection, table: &TableEntry) -> Result<Vec<Link>> {
    let oid = oid(session, table);
    // `received_lsn` is set before a change is applied, and `latest_end_lsn` between changes.
    let sql = format!(
        "SELECT s.subname::text, s.subenabled::text, s.subslotname::text,
           to_json(s.subpublications)::text, (w.pid IS NOT NULL)::text,
           greatest(w.latest_end_lsn - '0/0', w.received_lsn - '0/0' - 1)::text,
           tables.ready::text, tables.subscribed::text, tables.copying::text
         FROM pg_subscription s
         LEFT JOIN pg_stat_subscription w ON w.subid = s.oid AND w.relid IS NULL
           AND to_jsonb(w) ->> 'leader_pid' IS NULL
         CROSS JOIN LATERAL (
           SELECT json_agg(format('%I.%I', n.nspname, c.relname)) FILTER (WHERE r.srsubstate IN ('r', 's')) AS ready,
             count(*) AS subscribed, count(*) FILTER (WHERE r.srsubstate NOT IN ('r', 's')) AS copying
           FROM pg_subscription_rel r JOIN pg_class c ON c.oid = r.srrelid
           JOIN pg_namespace n ON n.oid = c.relnamespace
           WHERE r.srsubid = s.oid AND r.srrelid IN (SELECT {oid}
             UNION SELECT relid FROM pg_partition_tree({oid})
             UNION SELECT relid FROM pg_partition_ancestors({oid}))) tables
         WHERE s.subdbid = (SELECT oid FROM pg_database WHERE datname = current_database())
           AND NOT EXISTS (SELECT FROM pg_class WHERE oid = {oid} AND relkind = 'm')
           AND NOT pg_is_in_recovery() ORDER BY s.subname"
    );
    let mut links = Vec::new();
    for [name, enabled, slot, publications, running, applied, ready, subscribed, copying] in
        records(session.query(&sql)).await?
    {
        let state = match (enabled == "true", running == "true") {
            (false, _) => LinkState::Paused("is disabled".into()),
            (true, false) => LinkState::Down("is not running".into()),
            _ if copying != "0" => LinkState::Down("is still copying the table".into()),
            _ => LinkState::Running,
        };
        links.push(Link {
            name: format!("subscription \"{name}\""),
            upstream: Upstream::Publisher {
                slot,
                publications: names(&publications),
                relations: names(&ready),
            },
            state,
            applied: position(&applied),
            gap: None,
            writes_to_table: subscribed != "0",
        });
    }
    if links.is_empty() {
        links.extend(standby(session).await?);
    }
    Ok(links)
}

async fn standby(session: &mut dyn Connection) -> Result<Option<Link>> {
    if records(session.query("SELECT pg_is_in_recovery()::text")).await? != [["true"]] {
        return Ok(None);
    }
    let sql = format!(
        "SELECT {IDENTITY}, pg_is_wal_replay_paused()::text,
           EXISTS (SELECT FROM pg_stat_wal_receiver)::text, (pg_last_wal_replay_lsn() - '0/0')::text"
    );
    let link = |[system, database, started_at, paused, connected, applied]: [String; 6]| Link {
        name: "the standby".into(),
        upstream: Upstream::Primary { system, database, started_at },
        state: match (paused == "true", connected == "true") {
            (true, _) => LinkState::Paused("has its replay paused".into()),
            (false, false) => LinkState::Down("is not connected to its primary".into()),
            (false, true) => LinkState::Running,
        },
        applied: position(&applied),
        gap: None,
        writes_to_table: true,
    };
    Ok(records(session.query(&sql)).await?.pop().map(link))
}

/// `None` unless the link reads from this database. Without a table, it looks for no gap.
pub async fn feed(
    session: &mut dyn Connection,
    upstream: &Upstream,
    table: Option<&TableEntry>,
) -> Result<Option<Feed>> {
    let sql = match upstream {
        Upstream::Binlog { .. } => return Ok(None),
        Upstream::Primary { system, database, started_at } => format!(
            "SELECT {LOG_ENDS}, NULL::text FROM (SELECT {IDENTITY}) server(system, name, started_at)
             WHERE system = {} AND name = {} AND started_at <> {}",
            quote_with('\'', system),
            quote_with('\'', database),
            quote_with('\'', started_at)
        ),
        Upstream::Publisher { slot, .. } => format!(
            "SELECT {LOG_ENDS}, (confirmed_flush_lsn - '0/0')::text FROM pg_replication_slots
             WHERE slot_name = {} AND database = current_database()",
            quote_with('\'', slot)
        ),
    };
    let ends = records::<3>(session.query(&sql)).await?.pop().unwrap_or_default();
    let [Some(written), Some(flushed), confirmed] = ends.map(|end| position(&end)) else {
        return Ok(None);
    };
    let gap = match (upstream, table) {
        (Upstream::Publisher { publications, relations, .. }, Some(table)) => {
            publication_gap(session, table, publications, relations).await?
        }
        _ => None,
    };
    Ok(Some(Feed { written, flushed, confirmed, gap }))
}

/// Each partition or inheriting table must be published whole, by itself or through a table above
/// it, under a name that the subscription knows.
async fn publication_gap(
    session: &mut dyn Connection,
    table: &TableEntry,
    publications: &[String],
    subscribed: &[String],
) -> Result<Option<String>> {
    let oid = oid(session, table);
    let wanted = quote_with('\'', &serde_json::Value::from(publications).to_string());
    let sql = format!(
        "WITH RECURSIVE family(id) AS (SELECT {oid}::oid
           UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = id)
         SELECT c.relname::text, t.pubname::text, t.name,
           concat_ws(', ', CASE WHEN NOT p.pubinsert THEN 'inserts' END,
             CASE WHEN NOT p.pubupdate THEN 'updates' END, CASE WHEN NOT p.pubdelete THEN 'deletes' END,
             CASE WHEN NOT p.pubtruncate THEN 'truncates' END,
             CASE WHEN t.whole ->> 'rowfilter' IS NOT NULL THEN 'the rows that fail its filter' END,
             (SELECT string_agg(format('column \"%s\"', attname), ', ') FROM pg_attribute
              WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
                AND NOT (t.whole -> 'attnames') @> to_jsonb(attname::text)))
         FROM family JOIN pg_class c ON c.oid = id AND c.relkind <> 'p'
         LEFT JOIN (SELECT pubname, format('%I.%I', schemaname, tablename) AS name, to_jsonb(t) AS whole,
                      k.oid AS published
                    FROM pg_publication_tables t JOIN pg_namespace n ON n.nspname = schemaname
                    JOIN pg_class k ON k.relnamespace = n.oid AND k.relname = tablename
                    WHERE pubname::text IN (SELECT json_array_elements_text({wanted}))) t
           ON published = c.oid OR published IN (SELECT relid FROM pg_partition_ancestors(c.oid))
         LEFT JOIN pg_publication p ON p.pubname = t.pubname ORDER BY c.oid"
    );
    let rows = records::<4>(session.query(&sql)).await?;
    let gap_of_part = |ways: &[[String; 4]]| {
        let [part, publication, _, left_out] = &ways[0];
        let whole =
            || ways.iter().filter(|[_, name, _, left_out]| !name.is_empty() && left_out.is_empty());
        if whole().any(|[_, _, relation, _]| subscribed.contains(relation)) {
            None
        } else if publication.is_empty() {
            let all = publications.join("\" or \"");
            Some(format!("table \"{part}\" is not in publication \"{all}\""))
        } else if whole().next().is_none() {
            Some(format!("publication \"{publication}\" leaves out {left_out}"))
        } else {
            Some(format!("it has not copied table \"{part}\", which takes REFRESH PUBLICATION"))
        }
    };
    Ok(rows.chunk_by(|a, b| a[0] == b[0]).find_map(gap_of_part))
}
