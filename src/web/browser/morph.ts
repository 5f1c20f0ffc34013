/** Makes an element's children like those of another. Nodes that stay keep their focus, scrolling and selection. */
export function morphChildren(shown: Element, fresh: Element): void {
  const spare = new Map<string, ChildNode[]>();
  for (const node of shown.childNodes) {
    if (!spare.get(kindOf(node))?.push(node)) spare.set(kindOf(node), [node]);
  }
  const wanted = [...fresh.childNodes].map((node) => {
    const kept = spare.get(kindOf(node))?.shift();
    if (kept) morph(kept, node);
    return kept ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = shown.firstChild;
  for (const node of wanted) {
    if (node === next) next = node.nextSibling;
    else shown.insertBefore(node, next);
  }
}

/** A node can only become one of its own kind. The server gives a key to those that may move. */
function kindOf(node: Node): string {
  return node instanceof Element ? `${node.nodeName} ${node.getAttribute("data-key") ?? node.id}` : node.nodeName;
}

function morph(shown: ChildNode, fresh: ChildNode): void {
  if (!(shown instanceof Element && fresh instanceof Element)) {
    // New text would take away what the user is about to copy.
    const isSelected = !getSelection()?.isCollapsed && getSelection()?.containsNode(shown, true);
    const [before, now] = [shown.nodeValue ?? "", fresh.nodeValue ?? ""];
    if (before === now) return;
    if (!isSelected) shown.nodeValue = now;
    else if (shown instanceof Text && now.startsWith(before)) shown.appendData(now.slice(before.length));
    return;
  }
  for (const name of shown.getAttributeNames()) if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of fresh.attributes)
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  if (shown instanceof HTMLInputElement) {
    shown.checked = shown.defaultChecked;
    if (shown !== document.activeElement) shown.value = shown.defaultValue;
  }
  if (shown instanceof HTMLOptionElement && shown.parentElement !== document.activeElement) {
    shown.selected = shown.defaultSelected;
  }
  // A chart's frame holds the chart, of which the server knows nothing.
  if (!shown.hasAttribute("data-chart")) morphChildren(shown, fresh);
}
