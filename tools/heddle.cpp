#include "Driver/Driver.h"

int main(int argc, char **argv) {
  return heddle::runDriver(argc, argv, HEDDLE_VERSION);
}
