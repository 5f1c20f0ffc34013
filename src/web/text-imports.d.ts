// The build inlines these files as text.
declare module "*.css" {
  const text: string;
  export default text;
}
declare module "*?bundled" {
  const text: string;
  export default text;
}
