// Lists what a reader would see wrong with the page as it is now laid out, in
// its own fonts or in another.
font => {
  for (const element of document.querySelectorAll("body, .plot text, .axis")) element.style.fontFamily = font;
  const faults = [];
  const root = document.documentElement;
  const ground = getComputedStyle(document.body).backgroundColor;
  const brightness = colour => colour.match(/[\d.]+/g).slice(0, 3).reduce((sum, part) => sum + Number(part), 0) / 3;

  if (root.scrollWidth > root.clientWidth) faults.push(`the page scrolls sideways: ${root.scrollWidth} px`);
  for (const table of document.querySelectorAll(".table")) {
    if (table.scrollWidth > table.clientWidth + 1) faults.push(`a table scrolls sideways: ${table.innerText.slice(0, 60)}`);
  }
  if (document.querySelector("script, img, iframe")) faults.push("text from the results became an element");

  // A word of ordinary length stays on one line, and inside its cell.
  for (const element of document.querySelectorAll("header, h2, h3, .data th, .data td")) {
    const frame = element.getBoundingClientRect();
    for (const texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT); texts.nextNode();) {
      for (const word of texts.currentNode.data.matchAll(/(?<!\S)[\p{L}\d.,()]{2,14}(?!\S)/gu)) {
        const range = new Range();
        range.setStart(texts.currentNode, word.index);
        range.setEnd(texts.currentNode, word.index + word[0].length);
        const boxes = [...range.getClientRects()].filter(box => box.width > 0);
        if (boxes.length > 1 || boxes.some(box => box.right > frame.right + 1)) faults.push(`"${word[0]}" is broken in a ${element.localName}`);
      }
    }
  }

  const plots = document.querySelectorAll("figure svg");
  for (const svg of plots) {
    const fault = what => faults.push(`plot "${svg.closest("figure").querySelector("h3").innerText}": ${what}`);
    const frame = svg.getBoundingClientRect();
    if (frame.width < 250 || frame.height < 40) fault(`only ${frame.width} by ${frame.height} px`);

    const data = [...svg.querySelectorAll("path")].filter(path => /--(c\d|muted)/.test(path.getAttribute("style")));
    if (!data.some(path => path.getBoundingClientRect().height > 0)) fault("no data is drawn");

    const labels = [...svg.querySelectorAll("text")].map(text => ({ text, box: text.getBoundingClientRect() }));
    labels.forEach(({ text, box }, i) => {
      const name = `"${text.textContent}"`;
      const style = getComputedStyle(text);
      const slack = box.height / 5; // a line's box is taller than its letters
      if (box.left < frame.left - 1 || box.right > frame.right + 1 || box.top < frame.top - slack || box.bottom > frame.bottom + slack) {
        fault(`${name} is clipped`);
      }
      if (parseFloat(style.fontSize) * frame.width / svg.viewBox.baseVal.width < 9) fault(`${name} is too small`);
      if (Math.abs(brightness(style.fill) - brightness(ground)) < 100) fault(`${name} is too faint`);
      for (const { text: other, box: b } of labels.slice(0, i)) {
        if (box.left < b.right && b.left < box.right && box.top + slack < b.bottom && b.top + slack < box.bottom) {
          fault(`${name} overlaps "${other.textContent}"`);
        }
      }
    });
  }
  return { Plots: plots.length, Dark: brightness(ground) < 128, Faults: faults };
}
