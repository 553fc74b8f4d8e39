// An admin sets up a server that starts empty, and a reader is then refused. A step starts where the last ended.
//
// SHOP_URL and DW_URL are the databases of shop.sql and dw.sql.

import "./admin/sources.js";
import "./admin/channels.js";
import "./admin/monitors.js";
import "./admin/sql.js";
import "./admin/users.js";
