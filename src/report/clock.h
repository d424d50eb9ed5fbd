/* The clock by which programs time their work. */
#ifndef REPORT_CLOCK_H
#define REPORT_CLOCK_H

/* Seconds since some fixed moment. Never runs backwards. */
double report_now(void);

#endif
