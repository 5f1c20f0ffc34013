// Becomes dist/ui.mjs, which `recipe ui` loads.
import { setFlagsFromString } from "node:v8";
import { silentDialog } from "../base/dialog.ts";
import * as library from "../index.ts";
import type { Workspace } from "../project/settings.ts";
import { LiveProject } from "../web/ui/data/project.ts";
import { serve } from "../web/ui/server.ts";

/** Gives the address once the view is ready. */
export async function startUi(workspace: Workspace, port: number): Promise<string> {
  // The dialog cannot ask, and without this OpenSSH would open a window of its own to ask for a password.
  process.env.SSH_ASKPASS_REQUIRE = "never";
  // The view stays open for days on shared machines, and V8 would let its garbage grow to several times its data.
  setFlagsFromString("--heap-growing-percent=25 --semi-space-growth-factor=1");
  const project = new LiveProject({ workspace, dialog: silentDialog, access: { library } });
  const address = await serve(project, port);
  project.readFolders();
  return address;
}
