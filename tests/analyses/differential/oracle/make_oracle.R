# Simulates small cohorts and tests them in R. Run in this folder:
#   Rscript make_oracle.R        (the committed files: edgeR 3.40, limma 3.54, lmerTest 3.1, survival 3.5)
suppressMessages({library(edgeR); library(lmerTest); library(survival)})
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

# In a balanced design, the robust variance is the ordinary one.
design <- model.matrix(~ gl(2, 8) + group, donors)
noise <- matrix(rnorm(320), 20) * exp(rnorm(20, -1, 0.5))
values <- round(outer(effect, design[, 3]) + noise, 4)
fit <- eBayes(lmFit(values, design))
limma <- topTable(fit, 3, Inf, sort.by = "none", confint = TRUE)
save(data.frame(signif(limma[c("logFC", "CI.L", "CI.R", "P.Value", "adj.P.Val")], 8), value = values), "limma.tsv")

# A trial of three visits. `kept` marks the samples that remain when some visits are missed.
trial <- expand.grid(visit = c("pre", "wk4", "wk8"), donor = sprintf("d%02d", 1:24))
trial$arm <- factor(rep(c("placebo", "drug"), each = 36), c("placebo", "drug"))
trial$age <- rep(round(runif(24, 20, 70)), each = 3)
trial$batch <- rep(c("a", "b", "c"), each = 3)
drug <- trial$arm == "drug"
trial$value <- round(
  rnorm(24, 0, 0.6)[trial$donor] + c(0, 1, 1.5)[trial$visit] + drug * c(0.3, 0.8, 0.6)[trial$visit] +
    0.01 * trial$age + rnorm(72, 0, 0.3), 4
)
trial$kept <- as.integer(runif(72) > ifelse(trial$visit == "pre", 0, ifelse(drug, 0.45, 0.1)))
save(trial[names(trial) != "batch"], "trial.tsv")
mixed <- function(case, formula, term, rows = TRUE) {
  found <- coef(summary(lmer(update(formula, value ~ . + (1 | donor)), trial[rows, ])))[term, ]
  data.frame(case, effect = found[[1]], se = found[[2]], p = found[[5]])
}
any_visit <- anova(lmer(value ~ arm * visit + (1 | donor), trial))["arm:visit", "Pr(>F)"]
save(rbind(
  mixed("change", ~ arm * visit, "armdrug:visitwk4", trial$visit != "wk8"),
  mixed("arms", ~ arm + visit, "armdrug"),
  mixed("change, missing", ~ arm * visit + age, "armdrug:visitwk4", trial$kept == 1),
  mixed("arms, missing", ~ arm + visit + age, "armdrug", trial$kept == 1),
  data.frame(case = "any visit", effect = NA, se = NA, p = any_visit)
), "lme4.tsv")
components <- as.data.frame(VarCorr(lmer(value ~ (1 | donor) + (1 | visit), trial)))
save(data.frame(column = components$grp, share = proportions(components$vcov)), "components.tsv")

# Survival with ties, censoring, a covariate and strata. The second value matters only early.
cohort <- data.frame(age = round(runif(80, 30, 80)), site = c("x", "y"), first = round(rnorm(80), 3))
cohort$time <- ceiling(12 * rexp(80, exp(0.6 * cohort$first + 0.02 * (cohort$age - 55))))
cohort$event <- rbinom(80, 1, 0.7)
cohort$second <- round(rnorm(80) + 2 * (cohort$time <= 3) + 1.5 * (cohort$time > 25), 3)
save(cohort, "survival.tsv")
middle <- median(cohort$time[cohort$event == 1])
save(do.call(rbind, lapply(c("first", "second"), function(name) {
  x <- drop(scale(cohort[[name]]))
  fit <- coxph(Surv(time, event) ~ x + age + strata(site), cohort)
  drift <- cox.zph(fit, transform = function(time) as.numeric(time > middle))$table["x", "p"]
  data.frame(
    effect = coef(fit)[[1]], ci_low = confint(fit)[1, 1], ci_high = confint(fit)[1, 2],
    p = coef(summary(fit))[1, 5], p_proportional = drift
  )
})), "cox.tsv")
curve <- survfit(Surv(time, event) ~ 1, cohort)
save(data.frame(time = curve$time, left = curve$surv), "kaplan_meier.tsv")
