// Bringing the page up to date in place. A node that is kept also keeps its scroll, focus, selection and zoom.

function update(parent, ...children) {
  const focused = document.activeElement;
  updateChildren(parent, el("div", children));
  // A node loses the focus when it moves, as a row does when its table is sorted anew.
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

function updateChildren(parent, model) {
  const unclaimed = Map.groupBy(parent.childNodes, identity);
  const nodes = [...model.childNodes].map((fresh) => {
    const kept = unclaimed.get(identity(fresh))?.shift();
    return kept ? updateNode(kept, fresh) : fresh;
  });
  for (const node of [...unclaimed.values()].flat()) node.remove();
  let place = parent.firstChild;
  for (const node of nodes) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

// Plotly adds classes to a chart, so only the first class counts.
function identity(node) {
  return `${node.nodeName} ${node.classList?.[0]} ${node.dataset?.key}`;
}

function updateNode(node, fresh) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
  } else if (fresh.figure) {
    node.figure = fresh.figure;
  } else {
    updateAttributes(node, fresh);
    updateChildren(node, fresh);
  }
  return node;
}

function updateAttributes(node, fresh) {
  node.onclick = fresh.onclick;
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  for (const name of node.getAttributeNames()) {
    // The reader decides what is unfolded.
    if (name !== "open" && !fresh.hasAttribute(name)) node.removeAttribute(name);
  }
}
