// The pages, in the order of their links in the bar.

import { comparePage } from "../compare.js";
import { historyPage } from "../history.js";
import { monitorsPage } from "../monitors.js";
import { pairsPage } from "../pairs.js";
import { runPage } from "../run.js";
import { domPage } from "./dom-page.js";

/** @type {Route[]} */
export const ROUTES = [
  { title: "Compare", paths: ["row-level", "column-level", "deep", "checks"], page: domPage(comparePage) },

  {
    title: "History",
    paths: ["history", "runs"],
    page: domPage((visit) => (visit.path[0] === "runs" ? runPage(visit) : historyPage(visit))),
  },

  { title: "Monitors", paths: ["monitors"], page: domPage(monitorsPage) },
  { title: "Pairs", paths: ["pairs"], page: domPage(pairsPage) },
  { title: "Sources", paths: ["sources"] },
  { title: "SQL", paths: ["sql"] },
  { title: "Channels", paths: ["channels"] },
  { title: "Users", paths: ["users"], isForAdmins: true },
];
