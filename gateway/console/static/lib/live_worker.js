// The worker that all of a browser's tabs share. Unlike a lock between tabs, it is also there on plain HTTP.

import { serve } from "./live_hub.js";

addEventListener("connect", (event) => serve(/** @type {MessageEvent} */ (event).ports[0]));
