// What a reader would stumble on in the page as it is laid out now, as a list of sentences.
(() => {
  const faults = [];
  const page = document.documentElement;
  if (page.scrollWidth > page.clientWidth) faults.push(`the page is ${page.scrollWidth} px wide`);
  for (const figure of document.querySelectorAll("figure")) {
    const shown = [...figure.querySelectorAll(":scope > svg")].filter((svg) => svg.getBoundingClientRect().width > 0);
    if (shown.length !== 1) faults.push(`${figure.id} shows ${shown.length} drawings`);
    for (const svg of shown) {
      if (!svg.getAttribute("aria-label")) faults.push(`${figure.id} has no name`);
      if (!svg.querySelector("rect, path")) faults.push(`${figure.id} has no shapes`);
      if (svg.classList.contains("drawing")) continue;
      const frame = svg.getBoundingClientRect();
      const font = (parseFloat(svg.getAttribute("font-size")) * frame.width) / svg.viewBox.baseVal.width;
      if (font < 11) faults.push(`${figure.id} has text of ${font} px`);
      const upright = [];
      for (const text of svg.querySelectorAll("text")) {
        const box = text.getBoundingClientRect();
        const words = text.lastChild.textContent;
        const beyond = [frame.left - box.left, box.right - frame.right, frame.top - box.top, box.bottom - frame.bottom];
        if (Math.max(...beyond) > 3) faults.push(`${figure.id}: "${words}" sticks out`);
        if (text.hasAttribute("transform")) continue;
        for (const [other, theirs] of upright) {
          const across = Math.min(box.right, other.right) - Math.max(box.left, other.left);
          const down = Math.min(box.bottom, other.bottom) - Math.max(box.top, other.top);
          if (across > 1 && down > 3) faults.push(`${figure.id}: "${words}" covers "${theirs}"`);
        }
        upright.push([box, words]);
      }
    }
  }
  return faults;
})();
