"""Signal processing and numerical routines that the plugins and the rest of gwtk share."""
