#ifndef HEDDLE_LIB_DRIVER_DRIVER_H
#define HEDDLE_LIB_DRIVER_DRIVER_H

namespace heddle {

/// The `heddle` command, which the Python package runs too. Returns its status.
int runDriver(int argc, char **argv, const char *version);

} // namespace heddle

#endif // HEDDLE_LIB_DRIVER_DRIVER_H
