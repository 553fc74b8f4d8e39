// The pages, in the order of their links in the bar.

import { ComparePage } from "../compare/page.js";
import { HistoryPage } from "../history/page.js";
import { monitorsPage } from "../monitors.js";
import { pairsPage } from "../pairs.js";
import { RunPage } from "../run/page.js";
import { domPage } from "./dom-page.js";

/** @type {Route[]} */
export const ROUTES = [
  { title: "Compare", paths: ["row-level", "column-level", "deep", "checks"], page: ComparePage },

  { title: "History", paths: ["history"], page: HistoryPage },
  { title: "Run", paths: ["runs"], page: RunPage, under: "history" },

  { title: "Monitors", paths: ["monitors"], page: domPage(monitorsPage) },
  { title: "Pairs", paths: ["pairs"], page: domPage(pairsPage) },
  { title: "Sources", paths: ["sources"] },
  { title: "SQL", paths: ["sql"] },
  { title: "Channels", paths: ["channels"] },
  { title: "Users", paths: ["users"], isForAdmins: true },
];
