# edgeR's quasi-likelihood test of two equal groups, as diffcyt sets it up, for many trials at once.
#   Rscript edger.R COUNTS.tsv P.tsv      (a row per trial and population, a column per donor)
suppressMessages(library(edgeR))
files <- commandArgs(TRUE)
table <- read.delim(files[1])
design <- model.matrix(~ gl(2, (ncol(table) - 1) / 2))
test <- function(rows) {
  counts <- as.matrix(rows[-1], rownames.force = TRUE)
  kept <- rowSums(counts >= 3) >= ncol(counts) / 2
  listed <- DGEList(counts[kept, ], lib.size = colSums(counts))
  found <- glmQLFTest(glmQLFit(estimateDisp(listed, design, trend.method = "none"), design))$table
  found[match(rownames(counts), rownames(found)), c("logFC", "PValue")]
}
write.table(do.call(rbind, lapply(split(table, table$trial), test)), files[2], sep = "\t", row.names = FALSE)
