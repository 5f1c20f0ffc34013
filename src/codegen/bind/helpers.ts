/** What builders share. A generated file ends up with its own copy of those that it uses, so it needs only zod. */
export const HELPERS = {
  float: `/** A Python float, which may be infinite. */
const float = z.union([z.number(), z.literal([Infinity, -Infinity])], "must be a number.");`,

  built: `/** An object that Python builds from a node with a \`_target_\`. */
const built = z
  .record(z.string(), z.unknown())
  .refine((node) => "_target_" in node, "must be an object for Python to build. Use a builder, or give a _target_.");`,

  member: `/** A member of a Python enum. It is written as its name or its text, and reaches Python as the member itself. */
function member<const Members extends Record<string, string>>(type: string, members: Members) {
  const nameOf = (text: string) => Object.keys(members).find((name) => members[name] === text) ?? text;
  const node = (text: string): unknown => ({ _target_: "pkgutil.resolve_name", _args_: [\`\${type}.\${nameOf(text)}\`] });
  return z.enum([...Object.keys(members), ...Object.values(members)]).transform(node) as z.ZodType<
    keyof Members | Members[keyof Members]
  >;
}`,

  call: `/** A call whose required arguments may also be passed in \`_args_\`, or left to the caller of a \`_partial_\`. */
function call<Schema extends z.ZodObject>(schema: Schema): Schema {
  const directives = { _partial_: z.boolean().optional(), _args_: z.array(z.unknown()).optional() };
  const lenient = z.strictObject(directives).extend(schema.partial().shape).catchall(schema.def.catchall ?? z.never());
  // An optimizer is partial of itself, which excuses no other argument.
  const excuses = !("_partial_" in schema.shape);
  const message = \`is required.\${excuses ? " To pass it in Python, set _partial_: true." : ""}\`;
  return lenient.superRefine((args: Record<string, unknown>, context) => {
    const byPosition = Array.isArray(args._args_) ? args._args_.length : 0;
    for (const [name, field] of excuses && args._partial_ ? [] : Object.entries(schema.shape).slice(byPosition)) {
      if (!(name in args) && !z.safeParse(field, undefined).success) {
        context.addIssue({ code: "custom", path: [name], message });
      }
    }
  }) as unknown as Schema;
}`,

  noSlips: `/** For \`**kwargs\` that take any name: refuses only one that is a letter away from a known argument. */
function noSlips<Schema extends z.ZodObject>(schema: Schema): Schema {
  const typos = (name: string) => [name, ...Array.from(name, (_, at) => name.slice(0, at) + name.slice(at + 1))];
  const known = Object.keys(schema.shape);
  return schema.superRefine((args, context) => {
    for (const name of Object.keys(args).filter((key) => !known.includes(key) && /^\\D{4,}$/.test(key))) {
      const meant = known.find((key) => typos(key).some((typo) => typo.length > 3 && typos(name).includes(typo)));
      if (meant) context.addIssue({ code: "custom", path: [name], message: \`is not known. Did you mean \${meant}?\` });
    }
  });
}`,
};

export type Helper = keyof typeof HELPERS;
