"""Loading each project, and loading it again while the others run.

A `Load` is one try at one project. A `Lineup` holds one for each, before there is a term. The
term's `Roster` admits them to the graph, and `scheduler/reloader` makes the later ones. A server
with no workspace has one project, named `SINGLE`.
"""
