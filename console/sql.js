export * from "./client/sql.js";
