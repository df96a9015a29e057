# The p values of diffcyt's two default models, for each study that models.py has written to a folder.
suppressMessages({library(edgeR); library(limma)})

for (study in list.dirs(commandArgs(TRUE)[1], recursive = FALSE)) {
  table_of <- function(name) as.matrix(read.csv(file.path(study, paste0(name, ".csv"))))
  design <- table_of("design")
  counts <- table_of("counts")
  medians <- table_of("medians")

  has_cells <- rowMeans(counts >= 3) >= 0.5
  shares <- estimateDisp(DGEList(counts[has_cells, ], lib.size = colSums(counts)), design, trend.method = "none")
  of_counts <- replace(rep(NA, nrow(counts)), has_cells, glmLRT(glmFit(shares, design), coef = 1)$table$PValue)

  weights <- counts[rep(seq_len(nrow(counts)), each = nrow(medians) / nrow(counts)), ]
  fitted <- suppressWarnings(lmFit(medians, design, weights = weights))
  of_medians <- eBayes(fitted[is.finite(fitted$Amean), ], trend = TRUE)$p.value[, 1]
  all_medians <- replace(rep(NA, nrow(medians)), is.finite(fitted$Amean), of_medians)
  write.csv(data.frame(p = c(of_counts, all_medians)), file.path(study, "p.csv"))
}
