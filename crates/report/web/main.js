import { start } from "./shell/app.js";
import { diffView } from "./views/diff.js";
import { codeView, framesView } from "./views/functions.js";
import { runView } from "./views/run.js";
import { staticsView } from "./views/statics.js";
import { typesView } from "./views/types.js";

start([runView, typesView, staticsView, framesView, codeView, diffView]);
