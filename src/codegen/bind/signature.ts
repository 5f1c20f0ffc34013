/** What `recipe_worker.signatures` prints. */
export interface Answer {
  signatures: Signature[];
  /** `missing`: the name is wrong, as opposed to its module failing as it is imported. */
  failures: { target: string; error: string; missing: boolean }[];
}

export interface Signature {
  target: string;
  doc: string;
  parameters: Parameter[];
  /** The arguments that can only be passed by position, such as `*layers`. */
  unnamed: string[];
  /** Whether it may take other names too, through `**kwargs` that could not be followed. */
  open: boolean;
  /** Whether its first argument exists only in the job, as an optimizer's `params` do. */
  partial: boolean;
}

export interface Parameter {
  name: string;
  type: Union;
  required: boolean;
  doc: string;
  /** As Python prints it. */
  default?: string;
}

export type Union = Shape[];

export type Limit = "ge" | "gt" | "le" | "lt" | "multiple_of" | "min_length" | "max_length";

export type Shape = { limits?: Partial<Record<Limit, number>> } & (
  | { kind: "any" | "null" | "boolean" | "integer" | "float" | "text" | "object" }
  | { kind: "literal"; values: (string | number | boolean)[] }
  /** Each member's name, with its value if that is text, or else its name again. */
  | { kind: "enum"; name: string; members: Record<string, string> }
  | { kind: "list"; item: Union }
  | { kind: "tuple"; items: Union[] }
  | { kind: "mapping"; value: Union }
  /** A dataclass or a pydantic model within another, or without a target a TypedDict. */
  | { kind: "section"; target: string | null; parameters: Parameter[] }
);
