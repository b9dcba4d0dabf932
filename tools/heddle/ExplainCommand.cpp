#include "Job.h"
heddle::Status heddle::explainCommand(Job &) { return Status::Refused; }
