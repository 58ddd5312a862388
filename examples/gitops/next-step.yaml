# A GitHub workflow for the repository that holds the clusters. Each run opens a pull request with one step.
# Set the repository's variable REFIT_IMAGE to your image of Refit, and let Actions create pull requests.
name: Propose the next upgrade step

on:
  workflow_dispatch:
    inputs:
      cluster:
        description: The cluster, whose files are in clusters/NAME
        required: true
      version:
        description: The target, such as 1.35. Leave it empty to go on to the one in Git

permissions:
  contents: write
  pull-requests: write

jobs:
  propose:
    runs-on: ubuntu-24.04
    env:
      CLUSTER: ${{ inputs.cluster }}
      VERSION: ${{ inputs.version }}
      IMAGE: ${{ vars.REFIT_IMAGE }}
    steps:
      - uses: actions/checkout@v4
      - name: Install refit
        run: |
          docker cp "$(docker create "$IMAGE"):/usr/local/bin/refit" "$RUNNER_TEMP/refit"
          echo "$RUNNER_TEMP" >> "$GITHUB_PATH"
      # A blocked plan fails the job and writes nothing. Add a -f for the provider's folder, if that is another.
      - name: Write the step
        shell: bash
        run: |
          refit plan -f "clusters/$CLUSTER" ${VERSION:+"--to=$VERSION"} --write -o markdown -- "$CLUSTER" |
            tee "$RUNNER_TEMP/summary.md" "$GITHUB_STEP_SUMMARY"
      - name: Open the pull request
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git add --all
          if git diff --cached --quiet; then exit 0; fi
          git switch --create "refit/$CLUSTER-$GITHUB_RUN_ID"
          git -c user.name=refit -c user.email=refit@example.com commit --message "Upgrade $CLUSTER by one step"
          git push --set-upstream origin HEAD
          gh pr create --title "Upgrade $CLUSTER by one step" --body-file "$RUNNER_TEMP/summary.md"
