/* Reading the decimal numbers of a data file quickly, correctly rounded and in no locale. */
#pragma once

/* Reads a finite number such as -1.5e3 from `text`, in which some other byte must follow it.
 * Returns that byte's address, or NULL. The library's floating-point mode must be in force. */
const char *mlc_scan_decimal(const char *text, double *number);
