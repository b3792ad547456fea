import { start } from "./shell/app.js";
import { typesView } from "./views/types.js";

start([typesView]);
