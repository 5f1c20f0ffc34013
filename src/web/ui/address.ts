type Parameters = Record<string, string | number | readonly string[] | undefined>;

/** The address of a view. It holds all of the view's state, and every link that is made from it carries the token. */
export class Address {
  readonly path: string;
  readonly #query: URLSearchParams;

  constructor(target: string) {
    const [path = "/", ...query] = target.split("?");
    this.path = path;
    this.#query = new URLSearchParams(query.join("?"));
  }

  /** An empty value counts as none. */
  get(name: string): string | undefined {
    return this.#query.get(name) || undefined;
  }

  all(name: string): string[] {
    return [...new Set(this.#query.getAll(name))];
  }

  /** Undefined unless it is a whole number. */
  count(name: string): number | undefined {
    const text = this.get(name) ?? "";
    return /^\d{1,15}$/.test(text) ? Number(text) : undefined;
  }

  /** A link to another view. */
  to(path: string, parameters: Parameters = {}): string {
    return link(path, new URLSearchParams(), { token: this.get("token"), ...parameters });
  }

  toItem(kind: "runs" | "sweeps" | "pipelines", name: string): string {
    return this.to(`/${kind}/${encodeURIComponent(name)}`);
  }

  /** A link to this view with some changes. Undefined removes a parameter. */
  with(changes: Parameters): string {
    return link(this.path, new URLSearchParams(this.#query), changes);
  }
}

function link(path: string, query: URLSearchParams, changes: Parameters): string {
  for (const [name, value] of Object.entries(changes)) {
    query.delete(name);
    for (const each of [value ?? []].flat()) query.append(name, String(each));
  }
  return `${path}?${query}`;
}
