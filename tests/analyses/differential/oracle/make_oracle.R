# Simulates a small cohort and tests it with edgeR and limma. Run in this folder:
#   Rscript make_oracle.R        (the committed files: edgeR 3.40, limma 3.54)
suppressMessages(library(edgeR))
set.seed(1)
save <- function(table, name) write.table(table, name, sep = "\t", quote = FALSE, row.names = FALSE)

donors <- data.frame(
  group = rep(c("ctrl", "stim"), 8),
  batch = rep(c("a", "b"), c(7, 9)),
  events = round(runif(16, 3000, 30000))
)
design <- model.matrix(~ batch + group, donors)
save(donors, "donors.tsv")

effect <- c(1.2, -1.2, 0.7, -0.7, 0.4, rep(0, 15))
share <- 0.01 * exp(cbind(rnorm(20, 0, 0.7), rnorm(20, 0, 0.3), effect) %*% t(design) + rnorm(320, 0, 0.3))
counts <- matrix(rbinom(320, rep(donors$events, each = 20), share), 20)
counted <- estimateDisp(DGEList(counts, lib.size = donors$events), design)
edger <- glmQLFTest(glmQLFit(counted, design))$table
save(data.frame(signif(edger[c("logFC", "PValue")], 8), count = counts), "edger.tsv")

weights <- donors$events / mean(donors$events)
noise <- matrix(rnorm(320), 20) * exp(rnorm(20, -1, 0.5))
values <- round(outer(effect, design[, 3]) + noise, 4)
fit <- eBayes(lmFit(values, design, weights = matrix(weights, 20, 16, byrow = TRUE)))
limma <- topTable(fit, 3, Inf, sort.by = "none", confint = TRUE)
save(data.frame(signif(limma[c("logFC", "CI.L", "CI.R", "P.Value", "adj.P.Val")], 8), value = values), "limma.tsv")
