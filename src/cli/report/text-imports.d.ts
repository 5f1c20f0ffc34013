// The build inlines these files as text.
declare module "*.css" {
  const text: string;
  export default text;
}
declare module "*.min.js" {
  const text: string;
  export default text;
}
declare module "*/browser.js" {
  const text: string;
  export default text;
}
