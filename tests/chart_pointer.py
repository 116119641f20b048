"""Pointing at the workbench's charts of rows, and reading what they have painted."""

TICKS_WIDTH = 48
# The top and the bottom of all that has the colour of a point or of the selection, as shares of the height.
_PAINTED = """(canvas, colour) => {
    const { width, height } = canvas;
    const pixels = canvas.getContext("2d").getImageData(0, 0, width, height).data;
    const down = [];
    for (let at = 0; at < pixels.length; at += 4) {
        const [red, , blue, opacity] = pixels.subarray(at, at + 4);
        if (opacity > 100 && (colour === "point" ? blue - red : red - blue) > 120) {
            down.push(Math.floor(at / 4 / width) / height);
        }
    }
    return down.length ? { top: down[0], bottom: down.at(-1) } : null;
}"""


class Chart:
    """The chart of this name. Places are shares of its width and height, from the top left."""

    def __init__(self, page, name):
        self.page = page
        self.element = page.get_by_role("img", name=name, exact=True)

    def painted(self, colour):
        """Where there are marks in the colour "point" or "selected". It waits for the first."""
        layer = 0 if colour == "point" else 1
        canvas = self.element.locator("canvas").nth(layer).element_handle()
        script = f"([canvas, colour]) => ({_PAINTED})(canvas, colour)"
        return self.page.wait_for_function(script, arg=[canvas, colour]).json_value()

    def drag(self, start, end):
        self.painted("point")
        self.element.scroll_into_view_if_needed()
        self._move_to(*start)
        self.page.mouse.down()
        self._move_to(*end)
        self.page.mouse.up()

    def click(self, across, down):
        self.drag((across, down), (across, down))

    def share_across(self, share_of_axis):
        """The place of this share of the x axis."""
        width = self.element.bounding_box()["width"]
        return (TICKS_WIDTH + share_of_axis * (width - TICKS_WIDTH)) / width

    def _move_to(self, across, down):
        box = self.element.bounding_box()
        self.page.mouse.move(box["x"] + across * box["width"], box["y"] + down * box["height"])
