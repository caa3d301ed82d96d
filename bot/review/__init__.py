"""One pipeline for the command line and the App: change, findings, anchors, text, threads."""
