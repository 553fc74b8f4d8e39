# A workflow for a dbt project's repository: copy it to .github/workflows/. For each pull request,
# it builds the models that have changed, and posts how their rows differ from production's.
#
# It needs:
#   - the variable CONCORD_WHEEL, which is the URL of a release's wheel
#   - the secret WAREHOUSE, which is the database's URL for Concord
#   - a profiles.yml with the targets `prod` and `ci`, where `ci` has the schema
#     "{{ env_var('DBT_SCHEMA') }}", and both read their password from DBT_ENV_SECRET_PASSWORD
name: dbt review

on:
  pull_request:
    paths: ["models/**", "seeds/**", "snapshots/**", "macros/**", dbt_project.yml, packages.yml]

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: dbt-review-${{ github.event.number }}
  cancel-in-progress: true

jobs:
  review:
    # A fork's pull request gets no secrets.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    env:
      DBT_SCHEMA: pr_${{ github.event.number }}
      DBT_ENV_SECRET_PASSWORD: ${{ secrets.DBT_PASSWORD }}
    steps:
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install dbt-core dbt-postgres "$WHEEL"
        env:
          WHEEL: ${{ vars.CONCORD_WHEEL }}

      - uses: actions/checkout@v4
        with:
          ref: ${{ github.base_ref }}
      - name: Write production's manifest
        run: dbt deps && dbt parse --target prod --target-path prod-state

      - uses: actions/checkout@v4
        with:
          clean: false
      - name: Build what has changed
        run: dbt deps && dbt build --target ci --select state:modified+ --defer --state prod-state

      # It also runs after a failed build, so that the comment never stands for an earlier commit.
      - name: Compare, and post the report
        if: ${{ !cancelled() }}
        env:
          WAREHOUSE: ${{ secrets.WAREHOUSE }}
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.number }}
        run: |
          status=0
          concord diff "$WAREHOUSE" --dbt target/manifest.json --dbt-state prod-state/manifest.json \
            --format markdown > report.md || status=$?
          [ -s report.md ] || echo "### ⚠️ Concord could not compare the models. The job's log says why." > report.md
          cat report.md >> "$GITHUB_STEP_SUMMARY"
          gh pr comment "$PULL_REQUEST" --edit-last --create-if-none --body-file report.md
          # A pull request may change only descriptions or tests, and leave nothing to compare.
          ! grep -qx 'No model has changed since the earlier manifest.' report.md || status=0
          # Differences are for the reviewer to judge. Delete the next line to fail on them too.
          [ "$status" != 1 ] || status=0
          exit "$status"
