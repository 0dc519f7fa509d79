"""The version of all that a scheduler and a project's processes say to each other.

Each project may have another release of Headwater. They work together if this number is equal.
A new field keeps it if a release that ignores the field, or never sends it, still does right. Any
other change to the messages, the graph or `launch.enter` raises it. Every release keeps this
module's name, since that is how the others ask.
"""

PROTOCOL = 1
