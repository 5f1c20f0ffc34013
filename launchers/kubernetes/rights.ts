import type { Manifest } from "./pod-spec.ts";

export interface Rule {
  apiGroups: string[];
  resources: string[];
  verbs: string[];
}

export interface Review {
  spec: { resourceAttributes: { verb: string; resource: string; subresource?: string } };
  status: { allowed: boolean };
}

/** One question to the API for each thing that these rules allow. */
export function accessReviews(rules: readonly Rule[], namespace: string): Manifest[] {
  return rules.flatMap(({ apiGroups: [group], resources, verbs }) =>
    resources.flatMap((name) => {
      const [resource, subresource] = name.split("/");
      return verbs.map((verb) => ({
        apiVersion: "authorization.k8s.io/v1",
        kind: "SelfSubjectAccessReview",
        spec: { resourceAttributes: { namespace, group, resource, subresource, verb } },
      }));
    }),
  );
}

/** What was refused, such as "create jobs". */
export function refusedRights(reviews: readonly Review[]): string[] {
  return reviews
    .filter(({ status }) => !status.allowed)
    .map(({ spec: { resourceAttributes: right } }) =>
      [`${right.verb} ${right.resource}`, right.subresource].filter(Boolean).join("/"),
    );
}
