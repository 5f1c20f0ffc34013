import { isRecipeError } from "../../src/base/errors.ts";
import type { Finding } from "../../src/runs/launcher.ts";
import { LoginNode } from "../remote/login-node.ts";
import { jobProgram } from "../remote/node.ts";
import { finding } from "../remote/preflight.ts";
import { setupIfNodeNeedsIt } from "../remote/setup-lines.ts";
import { packagePath } from "../remote/stored.ts";
import { answerTo } from "../remote/survey.ts";
import { uploadCode } from "../remote/upload.ts";
import { accessRoute } from "./access.ts";
import { DRIVER_RULES } from "./driver/api.ts";
import type { Kubectl } from "./kubectl.ts";
import { manifestsText } from "./manifests.ts";
import type { KubernetesLogin } from "./submission.ts";

/** The objects that give the driver its rights, as a message for the cluster's administrator. */
export function roleToAskFor({ name: place, cluster }: KubernetesLogin, namespace: string | undefined): string {
  const name = cluster.service_account ?? "recipe-driver";
  const metadata = { name, ...(namespace && { namespace }) };
  const apiVersion = "rbac.authorization.k8s.io/v1";
  const objects = [
    { apiVersion: "v1", kind: "ServiceAccount", metadata },
    { apiVersion, kind: "Role", metadata, rules: DRIVER_RULES },
    {
      ...{ apiVersion, kind: "RoleBinding", metadata },
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name },
      subjects: [{ kind: "ServiceAccount", ...metadata }],
    },
  ];
  const then = cluster.service_account ? "" : `, and then set service_account: ${name} for ${place} in recipe.yaml`;
  return `Ask the cluster's administrator to apply this${then}:\n\n${manifestsText(objects)}\n`;
}

/** Only a pod that has the account can ask what it may do, unless the user may impersonate it. */
export async function checkDriverRights(
  login: KubernetesLogin,
  kubectl: Kubectl,
  { node, namespace }: { node: string; namespace: string | undefined },
): Promise<Finding> {
  const { name, cluster, dialog } = login;
  const account = cluster.service_account;
  await uploadCode(login, new Map());
  const asAccount = new LoginNode(name, cluster, dialog, accessRoute(kubectl, cluster, dialog, account));
  const lines = [
    setupIfNodeNeedsIt(cluster, node),
    `RECIPE_PACKAGE_DIR=$recipe_dir/${packagePath()}; rights() { ${jobProgram(node)} driver --rights; }`,
    "send_result rights rights",
  ];
  const { ok, text } = await asAccount
    .askQuickly("ask for the driver's rights", lines)
    .then((parts) => answerTo(parts, "rights"))
    .catch((error) => {
      if (!isRecipeError(error) || !/service ?account/i.test(error.message)) throw error;
      return { ok: false, text: "it does not exist" };
    })
    .finally(() => asAccount.connection.close());
  const problem = `The service account ${account} cannot start waiting runs on ${name}: ${text}. ${roleToAskFor(login, namespace)}`;
  return finding("driver", !ok && problem, `${account} may start runs that have to wait`);
}
