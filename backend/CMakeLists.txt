seqplan_library(backend . USES seqplan::schedule PRIVATE Eigen3::Eigen Threads::Threads)
