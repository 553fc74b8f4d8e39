// The pages, in the order of their links in the bar.

import { ComparePage } from "../compare/page.js";
import { HistoryPage } from "../history/page.js";
import { SqlPage } from "../query/page.js";
import { RunPage } from "../run/page.js";
import { ChannelsPage } from "../saved/channels.js";
import { MonitorsPage } from "../saved/monitors.js";
import { PairsPage } from "../saved/pairs.js";
import { SourcesPage } from "../saved/sources.js";
import { UsersPage } from "../saved/users.js";

/** @type {Route[]} */
export const ROUTES = [
  { title: "Compare", paths: ["row-level", "column-level", "deep", "checks"], page: ComparePage },

  { title: "History", paths: ["history"], page: HistoryPage },
  { title: "Run", paths: ["runs"], page: RunPage, under: "history" },

  { title: "Monitors", paths: ["monitors"], page: MonitorsPage },
  { title: "Pairs", paths: ["pairs"], page: PairsPage },
  { title: "Sources", paths: ["sources"], page: SourcesPage },
  { title: "SQL", paths: ["sql"], page: SqlPage },
  { title: "Channels", paths: ["channels"], page: ChannelsPage },
  { title: "Users", paths: ["users"], page: UsersPage, isForAdmins: true },
];
